#include "net/broker/broker.h"

#include <errno.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/process.h"
#include "net/broker/request.h"
#include "net/namespace.h"
#include "net/thread.h"

#define PATIENCE_SECONDS 20
#define FLUSH_SECONDS 3
#define ACCEPT_PAUSE (20 * MILLISECOND)

static const char step[] = "start " BROKER_PROGRAM;

struct broker {
    struct broker_settings settings;
    int pidfd;   /* the thread's, once that runs */
    int control; /* blocks, for at most PATIENCE_SECONDS. The broker always reads */
    int listener, closing;
    struct sockaddr_un agent;
    pthread_t thread;
    bool is_served;
    atomic_bool is_down, has_fatal_error;
    atomic_bool was_used; /* it has been given a connection */

    pthread_mutex_t lock; /* over all that follows */
    pthread_cond_t progress;
    uint32_t flushes_asked, flushes_done;
    bool is_away; /* the thread is in a long wait, or has ended */
};

/* Kills the process, and returns how it ended in words, to be freed. */
static char *stop(struct broker *broker)
{
    siginfo_t how = {0};
    broker->is_down = true;
    if (!pidfd_kill(&broker->pidfd, &how))
        broker->has_fatal_error = true;
    return xformat("ended with %s %d", how.si_code == CLD_EXITED ? "status" : "signal", how.si_status);
}

static int fail_to_start(struct broker *broker, struct error *error)
{
    AUTO_FREE char *ending = stop(broker);
    (void)error_set(error, EPROTO, step, "it %s before it was ready", ending);
    return error_remedy(error, "Install stile again, with the OpenSSL 3 that it was built for");
}

static int await_report(struct broker *broker, struct error *error)
{
    struct helper_report report;
    size_t no_descriptors = 0;
    if (fd_receive(broker->control, &report, sizeof report, NULL, &no_descriptors) != sizeof report ||
        report.step >= CONFINE_STEP_COUNT || report.code > INT16_MAX)
        return fail_to_start(broker, error);
    return report.code
               ? error_from(error, -(int)report.code, step, "it cannot %s", confine_step_name(report.step))
               : 0;
}

static int start_process(struct broker *broker, struct error *error)
{
    static const struct timeval patience = {PATIENCE_SECONDS};
    bool plain = broker->settings.without_namespaces;
    char *const argv[] = {BROKER_PROGRAM, plain ? HELPER_WITHOUT_NAMESPACES : NULL, NULL},
                *const environment[] = {NULL};
    AUTO_FREE char *path = NULL;
    AUTO_NAMESPACE struct namespace empty = NO_NAMESPACE;
    int ends[2], r;
    if ((r = program_find_helper(BROKER_PROGRAM, &path, error)) < 0 ||
        (!plain && (r = namespace_create(NULL, &empty, error)) < 0))
        return r;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_system(error, step, "cannot make a socket pair");
    AUTO_CLOSE int child_end = ends[1];
    broker->control = ends[0];
    if ((broker->closing = eventfd(0, EFD_CLOEXEC)) < 0 ||
        setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) < 0 ||
        setsockopt(ends[0], SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) < 0)
        return error_system(error, step, "cannot set up a socket pair");
    int fds[BROKER_FD_COUNT] = {-1, -1, -1, child_end, empty.user, empty.net};
    memcpy(fds + BROKER_CONFIG_FD, broker->settings.files, sizeof broker->settings.files);
    r = program_start(path, argv, environment, fds, COUNT(fds), error);
    broker->pidfd = r < 0 ? -1 : r;
    return r;
}

int broker_start(const struct broker_settings *settings, struct broker **broker, struct error *error)
{
    struct broker *made = xalloc(sizeof *made);
    *made = (struct broker){
        *settings, -1, -1, -1, -1, .lock = PTHREAD_MUTEX_INITIALIZER, .progress = PTHREAD_COND_INITIALIZER};
    int r = start_process(made, error);
    if (r < 0 || (r = await_report(made, error)) < 0)
        broker_close(made);
    else
        *broker = made;
    return r;
}

static int send_command(struct broker *broker, const struct broker_command *command, int first, int second,
                        struct error *error)
{
    int r = fd_send(broker->control, command, sizeof *command, (int[]){first, second},
                    (first >= 0) + (second >= 0));
    /* The thread then ends a broker that has stopped reading. */
    if (r == -EAGAIN)
        shutdown(broker->control, SHUT_RDWR);
    return r < 0 ? error_from(error, r, "use " BROKER_PROGRAM, BROKER_PROGRAM " cannot be reached") : 0;
}

int broker_give(struct broker *broker, size_t secret, int fd, struct error *error)
{
    return send_command(broker, &(struct broker_command){BROKER_VALUE, .index = (uint32_t)secret}, fd, -1,
                        error);
}

/* -EPIPE if the broker has gone, and -EPROTO for a message that is not permitted. */
static int receive(const struct broker *broker, struct broker_request *request)
{
    size_t no_descriptors = 0;
    ssize_t got = fd_receive(broker->control, request, sizeof *request, NULL, &no_descriptors);
    if (got == 0 || got == -ECONNRESET)
        return -EPIPE;
    return got > 0 && broker_request_is_valid(request, (size_t)got, broker->settings.config) ? 0 : -EPROTO;
}

int broker_await_placeholder(struct broker *broker, size_t secret, char **text, struct error *error)
{
    struct broker_request request;
    if (receive(broker, &request) < 0 || request.index != secret || request.kind > BROKER_UNFIT)
        return fail_to_start(broker, error);
    *text = xstrdup(request.text);
    return request.kind == BROKER_KEPT ? 0 : -EINVAL;
}

static void set_progress(struct broker *broker, bool is_away, const uint32_t *flushed)
{
    pthread_mutex_lock(&broker->lock);
    broker->is_away = is_away;
    broker->flushes_done = flushed ? *flushed : broker->flushes_done;
    pthread_cond_broadcast(&broker->progress);
    pthread_mutex_unlock(&broker->lock);
}

static void answer(struct broker *broker, const struct broker_request *request)
{
    struct error ignored;
    AUTO_FREE char *refusal = broker->settings.decide(broker->settings.owner, request);
    struct broker_command command = {refusal ? BROKER_STOP : BROKER_GO, request->number};
    snprintf(command.text, sizeof command.text, "%s", refusal ? refusal : "");
    (void)send_command(broker, &command, -1, -1, &ignored);
}

static void note(const struct broker *broker, const struct broker_request *request)
{
    const struct binding *site =
        request->index == NO_BINDING ? NULL : &broker->settings.config->bindings[request->index];
    net_journal_report(broker->settings.journal,
                       request->kind == BROKER_REFUSED  ? EVENT_BROKER_REFUSED
                       : request->kind == BROKER_FAILED ? EVENT_BROKER_FAILED
                                                        : "broker.masked",
                       site ? (struct destination){site->host.text, site->port} : (struct destination){0},
                       "%s", request->text);
}

static void handle(struct broker *broker, const struct broker_request *request)
{
    if (request->kind == BROKER_UNFIT)
        broker->settings.unfit(broker->settings.owner, request->index, request->text);
    else if (request->kind == BROKER_FLUSHED)
        set_progress(broker, false, &request->number);
    else if (request->kind >= BROKER_REFUSED)
        note(broker, request);
    else if (request->kind != BROKER_KEPT)
        answer(broker, request);
}

void broker_begin_wait(struct broker *broker)
{
    set_progress(broker, true, NULL);
}

void broker_end_wait(struct broker *broker)
{
    set_progress(broker, false, NULL);
}

static int join_agent(struct broker *broker, int client, struct error *error)
{
    static const struct timeval patience = {FLUSH_SECONDS};
    AUTO_CLOSE int agent = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (agent < 0 || setsockopt(agent, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) < 0 ||
        connect(agent, (struct sockaddr *)&broker->agent, sizeof broker->agent) < 0 ||
        fd_set_nonblocking(agent) < 0)
        return error_system(error, "use the ssh-agent", "the operator's agent cannot be reached");
    broker->was_used = true;
    return send_command(broker, &(struct broker_command){BROKER_CARRY_AGENT}, client, agent, error);
}

static void accept_client(struct broker *broker)
{
    struct error error;
    AUTO_CLOSE int client = accept4(broker->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (client < 0 && errno != EAGAIN)
        usleep(ACCEPT_PAUSE);
    if (client >= 0 && join_agent(broker, client, &error) < 0)
        net_journal_report(broker->settings.journal, EVENT_BROKER_FAILED, (struct destination){0},
                           "A use of the ssh-agent failed: %s.", error.cause);
}

static void *run_thread(void *argument)
{
    struct broker *broker = argument;
    struct pollfd ready[] = {
        {broker->closing, POLLIN}, {broker->control, POLLIN}, {broker->listener, POLLIN}};
    struct broker_request request;
    int r = 0;
    while (r == 0) {
        if (poll(ready, COUNT(ready), -1) < 0)
            continue;
        if (ready[0].revents)
            return NULL;
        if (ready[1].revents && (r = receive(broker, &request)) == 0)
            handle(broker, &request);
        if (ready[2].revents)
            accept_client(broker);
    }
    AUTO_FREE char *ending = stop(broker);
    AUTO_FREE char *text =
        xformat("Secrets and the ssh-agent cannot be used: " BROKER_PROGRAM " %s. It is not restarted.",
                r == -EPIPE ? ending : "sent a message that is not permitted, and was killed");
    net_journal_announce(broker->settings.journal, EVENT_BROKER_FAILED, text);
    fd_close(&broker->listener);
    set_progress(broker, true, NULL);
    return NULL;
}

int broker_serve(struct broker *broker, int listener, const char *agent, struct error *error)
{
    broker->listener = listener;
    broker->agent.sun_family = AF_UNIX;
    snprintf(broker->agent.sun_path, sizeof broker->agent.sun_path, "%s", agent ? agent : "");
    int r = net_thread_start(&broker->thread, run_thread, broker, error);
    broker->is_served = r == 0;
    return r;
}

const struct broker_config *broker_config(const struct broker *broker)
{
    static const struct broker_config none = {0};
    return broker ? broker->settings.config : &none;
}

int broker_find(const struct broker *broker, const char *host, uint16_t port)
{
    return broker_config_find(broker_config(broker), host, port);
}

int broker_check(const struct broker *broker, struct error *error)
{
    return broker && broker->is_down ? error_set(error, EPIPE, "use " BROKER_PROGRAM,
                                                 "it has a secret, and " BROKER_PROGRAM " has ended")
                                     : 0;
}

int broker_carry(struct broker *broker, size_t binding, int client, int server, struct error *error)
{
    broker->was_used = true;
    return send_command(broker, &(struct broker_command){BROKER_CARRY, .index = (uint32_t)binding}, client,
                        server, error);
}

void broker_catch_up(struct broker *broker)
{
    struct error ignored;
    struct timespec deadline;
    if (!broker || !broker->was_used)
        return;
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    deadline.tv_sec += FLUSH_SECONDS;
    /* Sent under the lock, so that the numbers arrive in order. */
    pthread_mutex_lock(&broker->lock);
    struct broker_command flush = {BROKER_FLUSH, ++broker->flushes_asked};
    (void)send_command(broker, &flush, -1, -1, &ignored);
    while (!broker->is_away && (int32_t)(flush.number - broker->flushes_done) > 0 &&
           pthread_cond_clockwait(&broker->progress, &broker->lock, CLOCK_MONOTONIC, &deadline) == 0)
        continue;
    pthread_mutex_unlock(&broker->lock);
}

int broker_closing_fd(const struct broker *broker)
{
    return broker ? broker->closing : -1;
}

bool broker_has_fatal_error(const struct broker *broker)
{
    return broker && broker->has_fatal_error;
}

void broker_close(struct broker *broker)
{
    if (!broker)
        return;
    if (broker->is_served) {
        eventfd_write(broker->closing, 1);
        pthread_join(broker->thread, NULL);
    }
    free(stop(broker));
    fd_close(&broker->control);
    fd_close(&broker->listener);
    fd_close(&broker->closing);
    pthread_cond_destroy(&broker->progress);
    pthread_mutex_destroy(&broker->lock);
    free(broker);
}
