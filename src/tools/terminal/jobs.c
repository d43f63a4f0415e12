/* A job that has ended keeps only its unread output and its result. The
 * list's lock is never taken while a job's lock is held. */
#include "tools/terminal/jobs.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "tools/state.h"
#include "tools/table.h"
#include "tools/tool.h"

static void job_free(struct job *job)
{
    fd_close(&job->stop);
    fd_close(&job->signals);
    fd_close(&job->input);
    capture_free(&job->out);
    capture_free(&job->err);
    result_free(&job->result);
    pthread_cond_destroy(&job->changed);
    pthread_mutex_destroy(&job->lock);
    free(job->command);
    free(job);
}

static void take_output(struct job *job, struct capture *capture, const char *bytes, size_t length)
{
    pthread_mutex_lock(&job->lock);
    capture_write(capture, bytes, length);
    job->unread = true;
    pthread_cond_broadcast(&job->changed);
    pthread_mutex_unlock(&job->lock);
}

static void take_stdout(void *context, const char *bytes, size_t length)
{
    struct job *job = context;
    take_output(job, &job->out, bytes, length);
}

static void take_stderr(void *context, const char *bytes, size_t length)
{
    struct job *job = context;
    take_output(job, &job->err, bytes, length);
}

static bool reserve(struct jobs *jobs)
{
    pthread_mutex_lock(&jobs->lock);
    bool room = jobs->running < JOBS_RUNNING_MAX;
    jobs->running += room;
    pthread_mutex_unlock(&jobs->lock);
    return room;
}

static void unreserve(struct jobs *jobs)
{
    pthread_mutex_lock(&jobs->lock);
    jobs->running--;
    pthread_mutex_unlock(&jobs->lock);
}

static bool pass_signals(struct watch *watch, short events)
{
    struct job *job = watch->context;
    (void)events;
    eventfd_read(watch->fd, &(eventfd_t){0});
    pthread_mutex_lock(&job->lock);
    if (job->interrupt)
        job->host->signal(job->process, SIGINT, 0);
    if (job->grace)
        job->host->signal(job->process, SIGNAL_END_ALL, job->grace);
    job->interrupt = false;
    job->grace = 0;
    pthread_mutex_unlock(&job->lock);
    return true;
}

static void *wait_for_job(void *context)
{
    struct job *job = context;
    struct result result = {0};
    job->host->wait(job->process, job->timeout, job->stop,
                    &(struct watch){job->signals, POLLIN, pass_signals, job}, &result);
    unreserve(job->list);
    pthread_mutex_lock(&job->lock);
    job->result = result;
    job->running = false;
    fd_close(&job->stop);
    fd_close(&job->signals);
    fd_close(&job->input);
    pthread_cond_broadcast(&job->changed);
    pthread_mutex_unlock(&job->lock);
    return NULL;
}

static bool is_running(struct job *job)
{
    pthread_mutex_lock(&job->lock);
    bool running = job->running;
    pthread_mutex_unlock(&job->lock);
    return running;
}

static void release_locked(struct job *job)
{
    if (--job->users)
        return;
    pthread_join(job->thread, NULL);
    job_free(job);
}

static int64_t add(struct jobs *jobs, struct job *job)
{
    pthread_mutex_lock(&jobs->lock);
    if (jobs->count == JOBS_MAX) {
        size_t i = 0;
        while (i + 1 < jobs->count && is_running(jobs->items[i]))
            i++;
        release_locked(jobs->items[i]);
        for (jobs->count--; i < jobs->count; i++)
            jobs->items[i] = jobs->items[i + 1];
    }
    int64_t id = job->id = ++jobs->last_id;
    jobs->items[jobs->count++] = job;
    pthread_mutex_unlock(&jobs->lock);
    return id;
}

/* Returns the end that the job reads. */
static int open_input(struct job *job)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    AUTO_CLOSE int reader = ends[0];
    job->input = ends[1];
    /* A program may open /dev/stdin, and as another user. */
    (void)fchmod(reader, 0644);
    return fd_set_nonblocking(job->input) ?: fd_take(&reader);
}

static int launch(struct tool_call *call, struct job *job, struct command command, struct error *error)
{
    if ((job->stop = eventfd(0, EFD_CLOEXEC)) < 0 || (job->signals = eventfd(0, EFD_CLOEXEC)) < 0)
        return error_system(error, "start a job", "cannot make a way to stop it");
    AUTO_CLOSE int reader = job->has_pty ? -1 : open_input(job);
    int failure;
    if (!job->has_pty && reader < 0)
        return error_from(error, reader, "start a job", "cannot make its input");
    command.input = reader;
    command.out = (struct sink){take_stdout, job};
    command.err = (struct sink){take_stderr, job};
    struct process_request request = {.command = command,
                                      .background = true,
                                      .terminal = job->has_pty ? &job->input : NULL,
                                      .explain = argument_boolean(call, "explain")};
    if ((failure = call->host->start(call, &request, &job->process, error)) < 0)
        return failure;
    overflow_files_attach(&call->state->overflow_files, call->host->exchange(call, &(struct error){0}));
    if (!(failure = pthread_create(&job->thread, NULL, wait_for_job, job)))
        return 0;
    eventfd_write(job->stop, 1);
    call->host->wait(job->process, 0, job->stop, NULL, &job->result);
    return error_from(error, -failure, "start a job",
                      "it was stopped again, for lack of a thread to watch it");
}

int64_t jobs_start(struct tool_call *call, struct command command, const struct capture *model,
                   int64_t timeout, struct error *error)
{
    struct jobs *jobs = &call->state->jobs;
    if (!reserve(jobs))
        return error_set(error, EAGAIN, "start a job",
                         "%d jobs are running, which is the most; stop one first", JOBS_RUNNING_MAX);
    struct job *job = xalloc(sizeof *job);
    *job = (struct job){
        .command = xstrdup(call->intent->summary),
        .capabilities = call->profile->capabilities,
        .timeout = timeout,
        .list = jobs,
        .host = call->host,
        .users = 1,
        .running = true,
        .stop = -1,
        .signals = -1,
        .has_pty = argument_boolean(call, "pty"),
        .input = -1,
        .out = *model,
        .err = *model,
    };
    pthread_mutex_init(&job->lock, NULL);
    pthread_cond_init(&job->changed, NULL);
    int failure = launch(call, job, command, error);
    if (!failure)
        return add(jobs, job);
    unreserve(jobs);
    job_free(job);
    return failure;
}

struct job *jobs_hold_from(struct jobs *jobs, int64_t id)
{
    struct job *job = NULL;
    pthread_mutex_lock(&jobs->lock);
    for (size_t i = 0; i < jobs->count && !job; i++)
        if (jobs->items[i]->id >= id)
            job = jobs->items[i];
    if (job)
        job->users++;
    pthread_mutex_unlock(&jobs->lock);
    return job;
}

void job_release(struct job **held)
{
    if (!*held)
        return;
    struct jobs *jobs = (*held)->list;
    pthread_mutex_lock(&jobs->lock);
    release_locked(TAKE(*held));
    pthread_mutex_unlock(&jobs->lock);
}

static void signal_stop(struct job *job)
{
    pthread_mutex_lock(&job->lock);
    if (job->running)
        eventfd_write(job->stop, 1);
    pthread_mutex_unlock(&job->lock);
}

void job_interrupt(struct job *job)
{
    pthread_mutex_lock(&job->lock);
    job->line_length = 0;
    /* Through the terminal it reaches whichever program has that. */
    job->interrupt = job->running && !(job->has_pty && write(job->input, "\3", 1) == 1);
    if (job->interrupt)
        eventfd_write(job->signals, 1);
    pthread_mutex_unlock(&job->lock);
}

/* With the lock held. False once the time is up. */
static bool await_change(struct job *job, int64_t deadline)
{
    struct timespec until = {deadline / SECOND, deadline % SECOND * 1000};
    return pthread_cond_clockwait(&job->changed, &job->lock, CLOCK_MONOTONIC, &until) == 0;
}

void job_stop(struct job *job, int64_t grace)
{
    if (!grace)
        signal_stop(job);
    pthread_mutex_lock(&job->lock);
    /* An interactive shell ignores SIGTERM, and a REPL dies of it unsaved. Both end with their input, and get
     * a tenth of the time for that. SIGHUP would cut other programs short. */
    if (job->running && grace && job->has_pty && write(job->input, "\4", 1) == 1) {
        int64_t deadline = clock_now() + grace / 10;
        while (job->running && await_change(job, deadline))
            continue;
    }
    job->grace = grace;
    if (job->running && grace)
        eventfd_write(job->signals, 1);
    while (job->running)
        pthread_cond_wait(&job->changed, &job->lock);
    pthread_mutex_unlock(&job->lock);
}

bool job_await_news(struct job *job, int64_t deadline)
{
    pthread_mutex_lock(&job->lock);
    if (job->running && !job->unread)
        await_change(job, deadline);
    bool news = !job->running || job->unread;
    pthread_mutex_unlock(&job->lock);
    return news;
}

void jobs_init(struct jobs *jobs)
{
    pthread_mutex_init(&jobs->lock, NULL);
}

void jobs_free(struct jobs *jobs)
{
    for (size_t i = 0; i < jobs->count; i++)
        signal_stop(jobs->items[i]);
    for (size_t i = 0; i < jobs->count; i++) {
        pthread_join(jobs->items[i]->thread, NULL);
        job_free(jobs->items[i]);
    }
    pthread_mutex_destroy(&jobs->lock);
}
