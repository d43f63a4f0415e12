/* The supervisor's loop, from a command's release to its confirmed death. */
#include "sandbox/launcher/state.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "sandbox/emulation/emulation.h"

/* How long init may take to end the command before it is killed itself. */
#define INIT_PATIENCE (2 * SECOND)

enum {
    POLL_CONTROL,
    POLL_CANCEL,
    POLL_WATCHES
};

static bool tell(struct sandbox *sandbox, enum message_kind kind, int signal)
{
    struct message message = {kind, .signal = signal};
    return send(sandbox->init.control, &message, sizeof message, MSG_NOSIGNAL | MSG_DONTWAIT) ==
           sizeof message;
}

bool sandbox_has_ended(const struct sandbox *sandbox)
{
    return sandbox && sandbox->ended;
}

void sandbox_signal(struct sandbox *sandbox, int signal)
{
    tell(sandbox, MESSAGE_SIGNAL, signal);
}

/* Returns whether init's next message was of a stop. */
static bool take_stop(struct sandbox *sandbox, struct supervision *supervision)
{
    struct message message;
    if (!supervision->stopped ||
        recv(sandbox->init.control, &message, sizeof message, MSG_DONTWAIT | MSG_PEEK) != sizeof message ||
        message.kind != MESSAGE_STOPPED || recv(sandbox->init.control, &message, sizeof message, 0) < 0)
        return false;
    int number = message.signal;
    bool known = number == SIGTSTP || number == SIGTTIN || number == SIGTTOU;
    supervision->stopped(supervision->context, known ? number : SIGSTOP);
    return true;
}

void sandbox_freeze(struct sandbox *sandbox, bool frozen)
{
    if (!sandbox->has_terminal)
        sandbox_signal(sandbox, frozen ? SIGSTOP : SIGCONT);
}

/* Returns when init has something to say, or with the reason to end the command. */
static enum ending serve(struct sandbox *sandbox, struct supervision *supervision)
{
    struct pollfd fds[POLL_WATCHES + SANDBOX_WATCH_MAX] = {
        [POLL_CONTROL] = {.fd = sandbox->init.control, .events = POLLIN},
        [POLL_CANCEL] = {.fd = supervision->cancel_fd, .events = POLLIN},
    };
    for (;;) {
        for (size_t i = 0; i < supervision->watch_count; i++)
            fds[POLL_WATCHES + i] =
                (struct pollfd){supervision->watches[i]->fd, supervision->watches[i]->events, 0};
        if (poll(fds, POLL_WATCHES + supervision->watch_count, clock_poll_timeout(supervision->deadline)) <
            0) {
            if (errno == EINTR)
                continue;
            return ENDED_BY_WATCH;
        }
        for (size_t i = 0; i < supervision->watch_count; i++) {
            struct watch *watch = supervision->watches[i];
            if (fds[POLL_WATCHES + i].revents && !watch->ready(watch, fds[POLL_WATCHES + i].revents))
                return ENDED_BY_WATCH;
        }
        if (fds[POLL_CONTROL].revents && !take_stop(sandbox, supervision))
            return ENDED_BY_ITSELF;
        if (fds[POLL_CANCEL].revents)
            return ENDED_BY_CANCEL;
        if (supervision->deadline && clock_now() >= supervision->deadline)
            return ENDED_BY_TIMEOUT;
    }
}

static bool hear(struct sandbox *sandbox, struct message *message)
{
    struct pollfd answer = {.fd = sandbox->init.control, .events = POLLIN};
    if (TEMP_FAILURE_RETRY(poll(&answer, 1, INIT_PATIENCE / MILLISECOND)) <= 0)
        return false;
    ssize_t got = recv(answer.fd, message, sizeof *message, MSG_DONTWAIT);
    /* If init exited with a message unread, the reset is reported before what it had sent. */
    if (got < 0 && errno == ECONNRESET)
        got = recv(answer.fd, message, sizeof *message, MSG_DONTWAIT);
    return got == sizeof *message;
}

int sandbox_wait(struct sandbox *sandbox, struct supervision *supervision, struct outcome *outcome,
                 struct error *error)
{
    struct message message = {0};
    enum ending ending = serve(sandbox, supervision);
    if (ending != ENDED_BY_ITSELF && sandbox->emulation)
        emulation_end(sandbox->emulation);
    if (ending != ENDED_BY_ITSELF)
        tell(sandbox, MESSAGE_KILL, 0);
    bool heard = hear(sandbox, &message);
    while (heard && message.kind == MESSAGE_STOPPED)
        heard = hear(sandbox, &message);
    *outcome = (struct outcome){ending, .exit_code = -1, .signal = SIGKILL, .cpu = -1};
    outcome->wall = clock_now() - sandbox->released;
    if (heard && message.kind == MESSAGE_ENDED) {
        outcome->exit_code = WIFEXITED(message.ended.status) ? WEXITSTATUS(message.ended.status) : -1;
        outcome->signal = WIFSIGNALED(message.ended.status) ? WTERMSIG(message.ended.status) : 0;
        outcome->strays = message.ended.strays;
        outcome->cpu = message.ended.cpu;
        sandbox->ended = true;
        return 0;
    }
    int r = sandbox_end(sandbox, error);
    if (r < 0)
        return r;
    if (heard && message.kind == MESSAGE_FAILED)
        return explain_failure(&message.failure, error);
    if (ending == ENDED_BY_ITSELF)
        return error_set(error, ESRCH, "supervise the command",
                         "the sandbox's init died, and took the command along");
    return 0;
}
