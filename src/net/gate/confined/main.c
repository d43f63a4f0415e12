/* stile-gate: the only part of stile that reads what a sandbox sends to the network. See ../protocol.h.
 * It confines itself and says so before it is given any socket of the sandbox. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/text.h"
#include "net/confine/confine.h"
#include "net/gate/confined/attempts.h"
#include "net/gate/confined/queries.h"
#include "net/gate/confined/streams.h"
#include "net/gate/confined/tell.h"

/* Several times what the most connections need when each holds the longest hello. */
#define MEMORY_MAX (256 * MIB)

static const struct filter_rule own_calls[] = {
    {SYS_splice}, {SYS_ioctl, {{2, FIONREAD}}},     {SYS_ioctl, {{2, SIOCATMARK}}},
    {SYS_pipe2},  {SYS_fcntl, {{2, F_SETPIPE_SZ}}},
};

struct state {
    struct loop loop;
    struct source control, attempts;
    struct queries *queries;
    struct gate_streams *streams;
    uint32_t flush_asked;
    bool finished;
    int status;
};

static int obey(struct state *state, const struct gate_command *command, const int fds[2])
{
    struct error ignored;
    switch (command->kind) {
    case COMMAND_SERVE_DNS:
        return queries_serve(state->queries, fds[0], &ignored);
    case COMMAND_WATCH:
        state->attempts = (struct source){fds[0], attempts_read, &state->attempts};
        return loop_add(&state->loop, &state->attempts, EPOLLIN, &ignored);
    case COMMAND_ANSWER:
    case COMMAND_NO_SUCH_NAME:
    case COMMAND_NO_ANSWER:
        queries_answer(state->queries, command);
        return 0;
    case COMMAND_CARRY:
        streams_carry(state->streams, command, fds[0], fds[1]);
        return 0;
    case COMMAND_FLUSH:
        state->flush_asked = command->number;
        return 0;
    default:
        return -EPROTO;
    }
}

static void read_command(void *owner, uint32_t events)
{
    struct state *state = owner;
    struct gate_command command;
    int fds[] = {-1, -1};
    size_t count = COUNT(fds);
    (void)events;
    ssize_t got = fd_receive(HELPER_CONTROL_FD, &command, sizeof command, fds, &count);
    if (got == (ssize_t)sizeof command && obey(state, &command, fds) == 0)
        return;
    state->finished = true;
    state->status = got != 0;
}

static void serve(struct state *state)
{
    for (uint32_t flushed = 0; !state->finished;) {
        /* A turn that began after the command has seen all that came before it. */
        uint32_t asked = state->flush_asked;
        loop_turn(&state->loop, asked == flushed ? 0 : clock_now() - MILLISECOND);
        if (asked != flushed)
            tell_supervisor(
                &(struct gate_request){REQUEST_FLUSHED, asked, streams_have_backlog(state->streams)});
        flushed = asked;
    }
    /* After a failure, the sockets' own setting resets them all. */
    if (state->status == 0)
        streams_end_all(state->streams);
}

/* Everything that the filter would forbid, the C library's first allocation included. */
static int prepare(struct state *state)
{
    struct error ignored;
    state->control = (struct source){HELPER_CONTROL_FD, read_command, state};
    state->queries = queries_open(&state->loop);
    state->streams = streams_open(&state->loop);
    if (signal(SIGPIPE, SIG_IGN) == SIG_ERR)
        return -errno;
    int result = loop_open(&state->loop, &ignored);
    return result < 0 ? result : loop_add(&state->loop, &state->control, EPOLLIN, &ignored);
}

int main(int argc, char **argv)
{
    bool without_namespaces = argc == 2 && text_equal(argv[1], HELPER_WITHOUT_NAMESPACES);
    struct state state = {0};
    enum confine_step step = CONFINE_PREPARE;
    int type = 0;
    socklen_t length = sizeof type;
    if (getsockopt(HELPER_CONTROL_FD, SOL_SOCKET, SO_TYPE, &type, &length) < 0 || type != SOCK_SEQPACKET) {
        fputs(GATE_PROGRAM ": only stile runs this program\n", stderr);
        return 2;
    }
    int result = prepare(&state);
    if (result == 0)
        result = confine_helper(
            &(struct confinement){MEMORY_MAX, own_calls, COUNT(own_calls), without_namespaces}, &step);
    if (result < 0) {
        tell_supervisor(&(struct gate_request){REQUEST_FAILED, step, (uint16_t)-result});
        state.status = 1;
    } else {
        tell_supervisor(&(struct gate_request){REQUEST_READY});
        serve(&state);
    }
    /* Exit handlers may make calls that the filter forbids. */
    return (int)syscall(SYS_exit_group, state.status);
}
