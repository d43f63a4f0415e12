#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/text.h"
#include "tools/builtin.h"
#include "tools/state.h"

/* How long a wait goes on before it looks for a cancellation. */
#define WAIT_STEP (50 * MILLISECOND)
#define WRITE_STEP (2 * MILLISECOND)
#define WRITE_TIME (2 * SECOND)
/* A pty's first output is the echo of what was typed. The answer is usually this close behind. */
#define ECHO_TIME (150 * MILLISECOND)
/* While a terminal collects lines, the kernel drops what one has beyond this, and tells nobody. */
#define PTY_LINE_MAX 4095
#define COMMAND_SHOWN 200
#define STOP_SECONDS 3
#define INTERRUPT_SECONDS 1

static struct job *hold(const struct tool_call *call)
{
    int64_t id = argument_integer(call, "id", 0);
    struct job *job = jobs_hold_from(&call->state->jobs, id);
    if (job && job->id != id)
        job_release(&job);
    return job;
}

static void add_command(struct buf *text, const struct job *job)
{
    size_t length = strlen(job->command);
    text_add_visible(text, job->command,
                     length > COMMAND_SHOWN ? utf8_boundary(job->command, COMMAND_SHOWN) : length);
    buf_add_text(text, length > COMMAND_SHOWN ? "..." : "");
}

/* The caller has the job's lock. */
static void add_state(struct buf *text, const struct job *job)
{
    buf_format(text, "job %" PRId64 " ", job->id);
    if (job->running) {
        buf_add_text(text, "is running");
    } else if (job->result.status == STATUS_OK) {
        buf_add_text(text, "has ended: ");
        capture_add_ending(text, &job->result);
        if (job->result.limit)
            buf_format(text, ", having reached the %s limit", job->result.limit);
    } else if (job->result.status == STATUS_CANCELLED) {
        buf_add_text(text, "was stopped");
    } else if (job->result.ran && !job->result.signal) {
        buf_format(text, "has ended with exit code %d, but stile failed it", job->result.exit_code);
    } else {
        buf_add_text(text, "was ended");
    }
}

/* What the state leaves unsaid, or NULL. The caller has the job's lock. */
static const char *trouble(const struct job *job)
{
    return job->running || job->result.status == STATUS_CANCELLED ? NULL : job->result.reason;
}

/* The job's own outcome, as the audit trail has it, or NULL. A call's `status` is that of the call. */
static json_t *outcome_json(const struct job *job)
{
    const struct result *result = &job->result;
    if (job->running)
        return NULL;
    return json_pack("{ss so so so so so}", "status", status_name(result->status), "reason",
                     json_text(result->reason), "exit_code",
                     result->ran && result->exit_code >= 0 ? json_integer(result->exit_code) : json_null(),
                     "signal", result->signal ? json_integer(result->signal) : json_null(), "limit",
                     json_text(result->limit), "notes", json_texts(&result->notes));
}

static void copy_outcome(struct result *to, const struct result *from)
{
    to->ran = from->ran;
    to->exit_code = from->exit_code;
    to->signal = from->signal;
    to->limit = from->limit;
    to->wall = from->wall;
    to->cpu = from->cpu;
    to->throttled = from->throttled;
    to->peak_memory = from->peak_memory;
    to->peak_tasks = from->peak_tasks;
    to->changed_complete = from->changed_complete;
    strv_add_all(&to->changed, &from->changed);
    strv_add_all(&to->notes, &from->notes);
    STRV_FOREACH (name, &from->enforced)
        strv_add_once(&to->enforced, name);
    STRV_FOREACH (name, &from->waived)
        strv_add_once(&to->waived, name);
}

static void report(struct job *job, struct result *result)
{
    struct buf *text = &result->text;
    pthread_mutex_lock(&job->lock);
    job->out.ongoing = job->err.ongoing = job->running;
    capture_fill_result(&job->out, &job->err, result);
    job->unread = false;
    if (trouble(job))
        strv_format(&result->notes, "job %" PRId64 ": %s", job->id, trouble(job));
    if (!job->running)
        copy_outcome(result, &job->result);
    buf_add_text(text, !text->length                          ? "[no new output; "
                       : text->data[text->length - 1] == '\n' ? "["
                                                              : "\n[");
    add_state(text, job);
    buf_add_char(text, ']');
    result_set(result, "job_id", json_integer(job->id));
    result_set(result, "running", json_boolean(job->running));
    if (!job->running)
        result_set(result, "outcome", outcome_json(job));
    pthread_mutex_unlock(&job->lock);
    result->status = STATUS_OK;
}

static void list_jobs(struct tool_call *call)
{
    struct buf *text = &call->result->text;
    json_t *list = json_array();
    for (struct job *job = jobs_hold_from(&call->state->jobs, 0), *next; job; job = next) {
        AUTO_BUF struct buf command = {0};
        add_command(&command, job);
        pthread_mutex_lock(&job->lock);
        add_state(text, job);
        buf_format(text, "%s: %s\n", job->unread ? ", with unread output" : "", buf_text(&command));
        if (trouble(job))
            buf_format(text, "  %s\n", trouble(job));
        STRV_FOREACH (note, &job->result.notes)
            buf_format(text, "  note: %s\n", note);
        json_array_append_new(list, json_pack("{sI sb so so*}", "id", (json_int_t)job->id, "running",
                                              job->running, "command", json_text(buf_text(&command)),
                                              "outcome", outcome_json(job)));
        pthread_mutex_unlock(&job->lock);
        next = jobs_hold_from(&call->state->jobs, job->id + 1);
        job_release(&job);
    }
    if (!text->length)
        buf_add_text(text, "There are no jobs.");
    result_set(call->result, "jobs", list);
    call->result->status = STATUS_OK;
}

static void read_job(struct tool_call *call, struct job *job, double usual_wait)
{
    int64_t deadline = clock_now() + (int64_t)(argument_number(call, "wait", usual_wait) * SECOND);
    for (int64_t now; (now = clock_now()) < deadline && !tool_cancelled(call);)
        if (job_await_news(job, deadline - now < WAIT_STEP ? deadline : now + WAIT_STEP)) {
            if (job->has_pty)
                usleep(ECHO_TIME);
            break;
        }
    /* Nobody would see the output, so it stays unread. */
    if (tool_cancelled(call))
        result_refuse(call->result, STATUS_CANCELLED, "the call was cancelled");
    else
        report(job, call->result);
}

/* Counts in `*written` what the job took. Returns a negative errno. */
static int feed(const struct tool_call *call, struct job *job, const char *input, size_t *written)
{
    size_t length = strlen(input);
    for (int64_t deadline = clock_now() + WRITE_TIME; *written < length;) {
        pthread_mutex_lock(&job->lock);
        ssize_t taken = write(job->input, input + *written, length - *written);
        int failure = taken < 0 ? -errno : 0;
        pthread_mutex_unlock(&job->lock);
        if (!failure)
            *written += (size_t)taken;
        else if (failure != -EAGAIN || clock_now() > deadline || tool_cancelled(call))
            return failure;
        else
            usleep(WRITE_STEP);
    }
    return 0;
}

/* How long the line that the job's terminal collects would be after this input. Stops once that is too long.
 */
static size_t measure_line(struct job *job, const char *input, size_t count)
{
    /* Return, Ctrl-C, Ctrl-D, Ctrl-U, Ctrl-Z and Ctrl-\ end or empty a line. */
    static const char ends[] = "\n\r\3\4\25\32\34";
    struct termios mode;
    pthread_mutex_lock(&job->lock);
    bool collects = job->has_pty && tcgetattr(job->input, &mode) == 0 && mode.c_lflag & ICANON;
    size_t length = collects ? job->line_length : 0;
    pthread_mutex_unlock(&job->lock);
    for (size_t i = 0; collects && i < count && length <= PTY_LINE_MAX; i++)
        length = strchr(ends, input[i]) ? 0 : length + 1;
    return length;
}

static void write_job(struct tool_call *call, struct job *job)
{
    struct result *result = call->result;
    const char *input = argument_string(call, "input");
    bool close_input = argument_boolean(call, "close_input");
    size_t written = 0;
    /* Checked again here, since the job may have started after this call's access was decided. */
    if (job->capabilities & ~call->profile->capabilities) {
        result_refuse(result, STATUS_DENIED, "job %" PRId64 " has more access than this call was given",
                      job->id);
        return;
    }
    if (input && measure_line(job, input, strlen(input)) > PTY_LINE_MAX) {
        result_refuse(result, STATUS_INVALID,
                      "job %" PRId64
                      "'s terminal takes lines of at most %d bytes, so nothing was sent. Put the "
                      "text in a file, or start the job without pty",
                      job->id, PTY_LINE_MAX);
        return;
    }
    int failure = feed(call, job, input ? input : "", &written);
    size_t line_length = close_input ? 0 : measure_line(job, input, written);
    pthread_mutex_lock(&job->lock);
    job->line_length = line_length;
    pthread_mutex_unlock(&job->lock);
    /* Ctrl-D ends a terminal's input, once the line before it is passed on. */
    if (!failure && close_input && job->has_pty)
        failure = feed(call, job, written && input[written - 1] != '\n' ? "\4\4" : "\4", &(size_t){0});
    if (failure) {
        result_refuse(result, failure == -EAGAIN ? STATUS_TIMEOUT : STATUS_FAILED,
                      "job %" PRId64 " %s; %zu bytes were sent", job->id,
                      failure == -EAGAIN ? "is not reading its input" : "has ended, or its input is closed",
                      written);
        return;
    }
    pthread_mutex_lock(&job->lock);
    if (close_input && !job->has_pty)
        fd_close(&job->input);
    pthread_mutex_unlock(&job->lock);
    result->status = STATUS_OK;
    if (argument_number(call, "wait", 0) > 0)
        read_job(call, job, 0);
    else
        buf_format(&result->text, "Sent %zu byte%s to job %" PRId64 "%s.", written, written == 1 ? "" : "s",
                   job->id, close_input ? ", and closed its input" : "");
    if (written && input[written - 1] != '\n' && !close_input &&
        !(job->has_pty && (unsigned char)input[written - 1] < ' '))
        strv_add(&result->notes, "the input did not end in a newline, which most programs wait for");
}

static void run(struct tool_call *call)
{
    const char *action = argument_string(call, "action");
    if (text_equal(action, "list")) {
        list_jobs(call);
        return;
    }
    AUTO_JOB struct job *job = hold(call);
    if (!job) {
        result_refuse(call->result, STATUS_NOT_FOUND, "there is no job %" PRId64 " in this session",
                      argument_integer(call, "id", 0));
    } else if (text_equal(action, "write")) {
        write_job(call, job);
    } else if (text_equal(action, "read")) {
        read_job(call, job, 0);
    } else if (text_equal(action, "interrupt")) {
        job_interrupt(job);
        read_job(call, job, INTERRUPT_SECONDS);
    } else {
        job_stop(job, (int64_t)(argument_number(call, "wait", STOP_SECONDS) * SECOND));
        report(job, call->result);
        /* The job fails if stile could not confirm that its processes are dead. */
        if (job->result.status == STATUS_FAILED)
            result_refuse(call->result, STATUS_FAILED, "job %" PRId64 " did not end cleanly", job->id);
    }
}

static int describe(const struct tool_call *call, struct tool_intent *intent, struct error *error)
{
    const char *action = argument_string(call, "action"), *input = argument_string(call, "input");
    int64_t id = argument_integer(call, "id", -1);
    bool writing = text_equal(action, "write"),
         has_input = (input && input[0]) || argument_boolean(call, "close_input");
    if (id < 0 && !text_equal(action, "list"))
        return error_set(error, EINVAL, "job", "\"%s\" needs an \"id\"", action);
    if (writing != has_input)
        return error_set(error, EINVAL, "job",
                         writing ? "\"write\" needs \"input\" or \"close_input\""
                                 : "only \"write\" takes input");

    struct buf summary = {0}, preview = {0};
    AUTO_JOB struct job *job = writing ? hold(call) : NULL;
    buf_format(&summary, "job %s", action);
    if (id >= 0)
        buf_format(&summary, " %" PRId64, id);
    if (job) {
        /* Input to a job needs the job's own access: typed into a shell, it runs commands with that
         * access. */
        intent->request.capabilities = job->capabilities;
        buf_add_text(&preview, "Input for: ");
        add_command(&preview, job);
        buf_add_char(&preview, '\n');
        tool_add_preview(&preview, "> ", input ? input : "");
        intent->preview = buf_take(&preview);
    }
    intent->summary = buf_take(&summary);
    intent->request.directory = call->workspace->path;
    return 0;
}

static const char *const actions[] = {"list", "read", "write", "stop", "interrupt", NULL};

static const struct parameter parameters[] = {
    {"action", PARAMETER_STRING, .required = true, .choices = actions},
    {"id", PARAMETER_INTEGER, "The job's number, for all but list.", .maximum = 1e15, .quotable = true},
    {"input", PARAMETER_STRING, "For write: what to send. End a line with \\n.", .maximum = MIB,
     .content = true},
    {"close_input", PARAMETER_BOOLEAN, "For write: then end its input."},
    {"wait", PARAMETER_NUMBER,
     "Seconds to wait for new output (read, write; default 0) or for its end (stop; default 3).",
     .maximum = 600},
    {0},
};

const struct tool job_tool = {
    .name = "job",
    .title = "Manage background jobs",
    .description =
        "Manages the jobs that terminal started. read gives a job's output since the last read and says "
        "whether it "
        "still runs, write sends it input, interrupt is Ctrl-C, and stop asks it to end and then kills it.",
    .parameters = parameters,
    .destructive = true,
    .describe = describe,
    .run = run,
};
