/* The supervisor never waits for the gate without a deadline, and never keeps more for it than a fixed
 * amount. Commands wait in a queue while the socket is full. The gate, in turn, may block when it sends. */
#include "net/gate/gate.h"

#include <errno.h>
#include <poll.h>
#include <stdatomic.h>
#include <sys/queue.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/process.h"
#include "net/gate/request.h"

#define START_TIME (20 * SECOND)
#define EXIT_TIME (3 * SECOND)
#define SEND_PAUSE (2 * MILLISECOND)
#define REQUESTS_PER_TURN 64
/* More than a working gate can leave unread. */
#define QUEUED_MAX (GATE_CONNECTIONS_MAX + 2 * GATE_LOOKUPS_MAX)

static const char step[] = "start " GATE_PROGRAM;
static const char forbidden[] = "sent a request that is not permitted, and was killed";

struct queued {
    STAILQ_ENTRY(queued) link;
    struct gate_command command;
    int fds[2];
};

struct gate {
    struct net_context *context;
    struct gate_handlers handlers;
    int pidfd;             /* -1 once it is down */
    struct source control; /* likewise */
    STAILQ_HEAD(, queued) queue;
    size_t queued, queued_sockets;
    uint32_t flushes_asked, flushes_done;
    bool has_backlog;
    atomic_bool has_fatal_error;
};

static void drop_first(struct gate *gate)
{
    struct queued *first = STAILQ_FIRST(&gate->queue);
    STAILQ_REMOVE_HEAD(&gate->queue, link);
    gate->queued--;
    gate->queued_sockets -= first->fds[0] >= 0;
    fd_close(&first->fds[0]);
    fd_close(&first->fds[1]);
    free(first);
}

/* Kills the process, and returns how it ended in words, to be freed. */
static char *stop(struct gate *gate)
{
    siginfo_t how = {0};
    if (!pidfd_kill(&gate->pidfd, &how))
        gate->has_fatal_error = true;
    loop_discard(&gate->context->loop, &gate->control);
    while (gate->queued)
        drop_first(gate);
    gate->flushes_done = gate->flushes_asked;
    gate->has_backlog = false;
    return xformat("ended with %s %d", how.si_code == CLD_EXITED ? "status" : "signal", how.si_status);
}

/* `offence` is NULL if the gate went by itself. */
static void go_down(struct gate *gate, const char *offence)
{
    AUTO_FREE char *ending = stop(gate);
    AUTO_FREE char *text = xformat("%s down: " GATE_PROGRAM " %s. It is not restarted.",
                                   gate->context->config->open ? "The forwarded ports are" : "The network is",
                                   offence ? offence : ending);
    net_journal_announce(gate->context->journal, EVENT_FAILED, text);
    gate->handlers.down(gate->handlers.owner);
}

/* -EAGAIN if there is none yet, -EPIPE if the gate has gone, and -EPROTO for one that is not permitted. */
static int receive(const struct gate *gate, bool ready, struct gate_request *request)
{
    uint8_t bytes[sizeof *request];
    size_t no_descriptors = 0;
    ssize_t got = fd_receive(gate->control.fd, bytes, sizeof bytes, NULL, &no_descriptors);
    if (got == -EAGAIN)
        return -EAGAIN;
    if (got == 0 || got == -ECONNRESET)
        return -EPIPE;
    return got > 0 && gate_request_read(bytes, (size_t)got, ready, request) ? 0 : -EPROTO;
}

static bool handle(struct gate *gate, const struct gate_request *request)
{
    if (request->kind != REQUEST_FLUSHED)
        return gate->handlers.request(gate->handlers.owner, request);
    if (request->number - gate->flushes_done - 1 >= gate->flushes_asked - gate->flushes_done)
        return false;
    gate->flushes_done = request->number;
    gate->has_backlog = request->detail;
    return true;
}

static void read_requests(void *owner, uint32_t events)
{
    struct gate *gate = owner;
    (void)events;
    for (int i = 0; i < REQUESTS_PER_TURN; i++) {
        struct gate_request request;
        int result = receive(gate, true, &request);
        if (result == -EAGAIN)
            return;
        if (result < 0 || !handle(gate, &request)) {
            go_down(gate, result == -EPIPE ? NULL : forbidden);
            return;
        }
    }
}

int gate_start(struct net_context *context, const struct gate_handlers *handlers, struct gate **gate,
               struct error *error)
{
    char *const argv[] = {GATE_PROGRAM,
                          context->config->without_namespaces ? HELPER_WITHOUT_NAMESPACES : NULL, NULL},
                *const environment[] = {NULL};
    AUTO_FREE char *path = NULL;
    int ends[2], result = program_find_helper(GATE_PROGRAM, &path, error);
    if (result < 0)
        return result;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_system(error, step, "cannot make a socket pair");
    AUTO_CLOSE int ours = ends[0];
    AUTO_CLOSE int child_end = ends[1];
    if ((result = fd_set_nonblocking(ours)) < 0)
        return error_from(error, result, step, "cannot set up a socket pair");
    const int fds[HELPER_FD_COUNT] = {-1, -1, -1, child_end, context->sandbox.user, context->sandbox.net};
    int pidfd = program_start(path, argv, environment, fds, COUNT(fds), error);
    if (pidfd < 0)
        return pidfd;
    struct gate *made = xalloc(sizeof *made);
    made->context = context;
    made->handlers = *handlers;
    made->pidfd = pidfd;
    made->control = (struct source){fd_take(&ours), read_requests, made};
    STAILQ_INIT(&made->queue);
    *gate = made;
    return 0;
}

int gate_await_ready(struct gate *gate, struct error *error)
{
    struct pollfd readable = {.fd = gate->control.fd, .events = POLLIN};
    struct gate_request report = {0};
    int64_t deadline = clock_now() + START_TIME;
    TEMP_FAILURE_RETRY(poll(&readable, 1, clock_poll_timeout(deadline)));
    int result = receive(gate, false, &report);
    if (result == 0 && report.kind == REQUEST_READY)
        return loop_add(&gate->context->loop, &gate->control, EPOLLIN, error);

    AUTO_FREE char *ending = stop(gate);
    if (gate->has_fatal_error)
        return error_set(error, EOWNERDEAD, step, "it failed, and its death could not be confirmed");
    if (result == 0)
        return error_from(error, -report.detail, step, "it cannot %s", confine_step_name(report.number));
    if (result == -EAGAIN)
        return error_set(error, ETIMEDOUT, step, "it was not confined within %lld s", START_TIME / SECOND);
    (void)error_set(error, EPROTO, step, "it %s before it reported that it was confined",
                    result == -EPIPE ? ending : "sent something else");
    return error_remedy(error, "Install stile again");
}

void gate_send(struct gate *gate, const struct gate_command *command, int first, int second)
{
    struct queued *last = xalloc(sizeof *last);
    *last = (struct queued){.command = *command, .fds = {first, second}};
    STAILQ_INSERT_TAIL(&gate->queue, last, link);
    gate->queued++;
    gate->queued_sockets += first >= 0;
    if (gate->pidfd < 0)
        drop_first(gate);
}

size_t gate_unsent_sockets(const struct gate *gate)
{
    return gate->queued_sockets;
}

int64_t gate_tick(struct gate *gate)
{
    while (gate->queued) {
        const struct queued *first = STAILQ_FIRST(&gate->queue);
        size_t count = (first->fds[0] >= 0) + (first->fds[1] >= 0);
        int result = fd_send(gate->control.fd, &first->command, sizeof first->command, first->fds, count);
        /* The kernel also limits the descriptors that one user has in flight, and gives no event for that. */
        bool is_full = result == -EAGAIN || result == -ETOOMANYREFS;
        if (is_full && gate->queued <= QUEUED_MAX)
            return clock_now() + SEND_PAUSE;
        if (result < 0) {
            go_down(gate, is_full ? "stopped reading its commands, and was killed" : NULL);
            return clock_now();
        }
        drop_first(gate);
    }
    return 0;
}

void gate_flush(struct gate *gate)
{
    if (gate->pidfd >= 0)
        gate_send(gate, &(struct gate_command){COMMAND_FLUSH, ++gate->flushes_asked}, -1, -1);
}

bool gate_is_flushing(const struct gate *gate)
{
    return gate->flushes_done != gate->flushes_asked;
}

bool gate_has_backlog(const struct gate *gate)
{
    return gate->has_backlog;
}

bool gate_has_fatal_error(const struct gate *gate)
{
    return gate && gate->has_fatal_error;
}

bool gate_close(struct gate *gate)
{
    if (!gate)
        return true;
    if (gate->pidfd >= 0 && shutdown(gate->control.fd, SHUT_RDWR) == 0 &&
        pidfd_reap(gate->pidfd, clock_now() + EXIT_TIME, NULL) == 0)
        fd_close(&gate->pidfd);
    free(stop(gate));
    bool is_dead = !gate->has_fatal_error;
    free(gate);
    return is_dead;
}
