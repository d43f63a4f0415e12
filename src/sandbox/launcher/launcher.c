#include "sandbox/launcher/launcher.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/process.h"

#define SETUP_PATIENCE (60 * SECOND)
/* How long a killed process may take to die. */
#define DEATH_PATIENCE (10 * SECOND)

static bool is_privileged(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct held[_LINUX_CAPABILITY_U32S_3] = {0};
    unsigned needed = 1U << CAP_SETUID | 1U << CAP_SETGID;
    return geteuid() == 0 && syscall(SYS_capget, &header, held) == 0 &&
           (held[0].effective & needed) == needed;
}

static int make_pair(int ends[2])
{
    return socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0 ? -errno : 0;
}

/* The file's pages are charged to this process, so a long command line does not use up the command's memory.
 */
static int send_through_file(int socket, const struct buf *bytes, const int *fds, size_t count)
{
    int all[FD_PASS_MAX];
    AUTO_CLOSE int file = memfd_create("stile-message", MFD_CLOEXEC);
    int r = file < 0 ? -errno : fd_write_all(file, bytes->data, bytes->length);
    for (size_t i = 0; i < count; i++)
        all[i] = fds[i];
    all[count] = file;
    return r < 0 ? r : fd_send(socket, bytes->data, sizeof(struct message), all, count + 1);
}

int peer_send(const struct peer *peer, struct message message, const struct buf *payload, const int *fds,
              size_t count)
{
    AUTO_BUF struct buf bytes = {0};
    message.payload = payload ? payload->length : 0;
    buf_add(&bytes, &message, sizeof message);
    if (message.payload)
        buf_add(&bytes, payload->data, payload->length);
    int r = bytes.length <= DATAGRAM_MAX ? fd_send(peer->control, bytes.data, bytes.length, fds, count)
                                         : send_through_file(peer->control, &bytes, fds, count);
    if (r < 0)
        shutdown(peer->control, SHUT_WR);
    return r;
}

/* The next message, with up to `*count` descriptors. STARTED puts its pidfd in the peer. */
static int hear(struct peer *peer, int64_t deadline, struct message *message, int *fds, size_t *count)
{
    struct pollfd answer = {.fd = peer->control, .events = POLLIN};
    size_t room = *count;
    *count = 0;
    int ready = TEMP_FAILURE_RETRY(poll(&answer, 1, clock_poll_timeout(deadline)));
    if (ready <= 0)
        return ready < 0 ? -errno : -ETIMEDOUT;
    ssize_t got = -ECONNRESET;
    /* A child that exits with a message unread resets the connection. Its own report is still queued. */
    for (int tries = 0; tries < 2 && got == -ECONNRESET; tries++) {
        *count = room;
        got = fd_receive(peer->control, message, sizeof *message, fds, count);
    }
    if (got != sizeof *message) {
        while (*count)
            fd_close(&fds[--*count]);
        return got < 0 ? (int)got : -ESRCH;
    }
    if (message->kind == MESSAGE_STARTED && *count == 1 && peer->pidfd < 0)
        peer->pidfd = fds[--*count];
    return 0;
}

/* If the launcher has ended, that is why nothing else answers. Its report stays queued for the next caller.
 */
static int explain_silence(const struct peer *launcher, int code, struct error *error)
{
    struct message report;
    ssize_t got = -1;
    if (poll(&(struct pollfd){launcher->control, POLLIN}, 1, 0) <= 0)
        return explain_step(STEP_RELEASE, code, error);
    for (int tries = 0; tries < 2 && got < 0; tries++)
        got = recv(launcher->control, &report, sizeof report, MSG_PEEK | MSG_DONTWAIT);
    if (got == sizeof report && report.kind == MESSAGE_FAILED)
        return explain_failure(&report.failure, error);
    (void)error_set(error, ESRCH, "start a sandbox", "%s has died, and every sandbox comes from it",
                    LAUNCHER_NAME);
    return error_remedy(error, "Start stile again. If this recurs, install it again");
}

/* Returns once a message of this kind has come with `count` descriptors. STARTED may come before any other.
 */
static int await_kind(struct peer *peer, const struct peer *launcher, enum message_kind kind, int *fds,
                      size_t count, unsigned *guarantees, struct error *error)
{
    for (int64_t deadline = clock_now() + SETUP_PATIENCE;;) {
        struct message message;
        int arrived[FD_PASS_MAX];
        size_t number = COUNT(arrived);
        int r = hear(peer, deadline, &message, arrived, &number);
        if (r < 0)
            return explain_silence(launcher, r, error);
        if (message.kind == kind && number == count) {
            while (number--)
                fds[number] = arrived[number];
            if (guarantees)
                *guarantees = message.guarantees;
            return 0;
        }
        while (number)
            fd_close(&arrived[--number]);
        if (message.kind != MESSAGE_STARTED)
            return message.kind == MESSAGE_FAILED ? explain_failure(&message.failure, error)
                                                  : explain_step(STEP_RELEASE, -EPROTO, error);
    }
}

int peer_await(struct peer *peer, const struct peer *launcher, int *fds, size_t count, unsigned *guarantees,
               struct error *error)
{
    return await_kind(peer, launcher, MESSAGE_READY, fds, count, guarantees, error);
}

int peer_await_pidfd(struct peer *peer, const struct peer *launcher, struct error *error)
{
    return peer->pidfd >= 0 ? 0 : await_kind(peer, launcher, MESSAGE_STARTED, NULL, 0, NULL, error);
}

/* A child that was never awaited must be reaped all the same. At end-of-file there is none. */
static void await_started(struct peer *peer, int64_t deadline)
{
    shutdown(peer->control, SHUT_WR);
    for (int r = 0; r == 0 && peer->pidfd < 0;) {
        int fds[FD_PASS_MAX];
        size_t count = COUNT(fds);
        r = hear(peer, deadline, &(struct message){0}, fds, &count);
        while (count)
            fd_close(&fds[--count]);
    }
}

int peer_end(struct peer *peer, struct error *error)
{
    int64_t deadline = clock_now() + DEATH_PATIENCE;
    if (peer->pidfd < 0 && peer->control >= 0)
        await_started(peer, deadline);
    fd_close(&peer->control);
    if (peer->pidfd < 0)
        return 0;
    AUTO_CLOSE int pidfd = fd_take(&peer->pidfd);
    /* At end-of-file a subreaper ends its command, and then itself. */
    int signalled = pidfd_signal(pidfd, peer->is_subreaper ? SIGCONT : SIGKILL);
    int r = pidfd_reap(pidfd, deadline, NULL);
    if (r == 0)
        return 0;
    (void)error_set(error, ECHILD, "end the sandbox", "its death could not be confirmed (%s)",
                    strerror(signalled < 0 ? -signalled : -r));
    return error_remedy(error, "Look for a process that is stuck in the kernel, as on a dead network mount");
}

struct execution {
    const char *path;
    int control;
    int code; /* why it failed */
};

/* Runs in the supervisor's memory, while the thread that started it waits. */
static int become_launcher(void *context)
{
    struct execution *execution = context;
    int control = execution->control;
    if ((control == STDIN_FILENO ? fcntl(control, F_SETFD, 0) : dup2(control, STDIN_FILENO)) == 0)
        execve(execution->path, (char *[]){LAUNCHER_NAME, NULL}, (char *[]){NULL});
    execution->code = errno;
    return 127;
}

/* With no variables and no arguments, with every signal blocked, and with `control` as its standard input.
 * posix_spawn would first reset each signal's handler, in over a hundred system calls, and gives no pidfd. */
static int execute(const char *path, int control, pid_t *pid, int *pidfd)
{
    struct execution execution = {path, control};
    _Alignas(max_align_t) char stack[16 * KIB];
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    *pid = clone(become_launcher, stack + sizeof stack, CLONE_VM | CLONE_VFORK | CLONE_PIDFD | SIGCHLD,
                 &execution, pidfd);
    int r = *pid < 0 ? -errno : -execution.code;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return r;
}

int launcher_start(struct launcher_settings *settings, struct peer *launcher, struct error *error)
{
    AUTO_FREE char *path = NULL;
    int ends[2];
    pid_t pid = 0;
    int r = program_find_helper(LAUNCHER_NAME, &path, error);
    if (r < 0)
        return r;
    if ((r = make_pair(ends)) < 0)
        return explain_step(STEP_DESCRIPTORS, r, error);
    *launcher = (struct peer){-1, ends[0]};
    settings->version = PROTOCOL_VERSION;
    settings->own_uid = geteuid();
    settings->own_gid = getegid();
    settings->privileged = !settings->without_namespaces && is_privileged();
    r = peer_send(launcher, (struct message){MESSAGE_SETTINGS, .settings = *settings}, NULL, NULL, 0);
    if (r == 0)
        r = execute(path, ends[1], &pid, &launcher->pidfd);
    fd_close(&ends[1]);
    if (r < 0)
        return explain_step(STEP_LAUNCHER, r, error);
    /* The number is the launcher's until it is reaped. */
    const struct cpu_move move = cpu_move_plan();
    r = cpu_move_apply(&move, pid);
    return r < 0 ? explain_step(STEP_RUNNER, r, error) : 0;
}

/* The child's folder in /proc. Its number cannot be reused, since it is not reaped yet. */
static int open_process(int pidfd)
{
    int pid = pidfd_number(pidfd);
    if (pid < 0)
        return pid;
    AUTO_FREE char *path = xformat("/proc/%d", pid);
    return fd_open(AT_FDCWD, path, O_PATH | O_DIRECTORY, 0, 0);
}

/* Maps every id that this process has to itself. */
static int mirror_map(int process, const char *name)
{
    AUTO_FREE char *own = xformat("/proc/self/%s", name);
    AUTO_BUF struct buf text = {0};
    AUTO_BUF struct buf map = {0};
    int r = file_read(AT_FDCWD, own, 16 * KIB, &text);
    if (r < 0)
        return r;
    for (char *at = text.data; at && at[strspn(at, " \n")];) {
        unsigned long first = strtoul(at, &at, 10);
        strtoul(at, &at, 10);
        buf_format(&map, "%lu %lu %lu\n", first, first, strtoul(at, &at, 10));
        at = strchr(at, '\n');
    }
    return file_poke(process, name, buf_text(&map));
}

/* Root's sandbox knows every owner, so that init can reach any workspace, and the command can become its
 * owner. Anyone else's launcher maps its one id itself. */
int launcher_map_ids(const struct launcher_settings *settings, struct peer *launcher, struct error *error)
{
    struct message message = {0};
    if (!settings->privileged)
        return 0;
    int r = hear(launcher, clock_now() + SETUP_PATIENCE, &message, &(int){-1}, &(size_t){0});
    if (r < 0)
        return explain_silence(launcher, r, error);
    if (message.kind == MESSAGE_FAILED)
        return explain_failure(&message.failure, error);
    AUTO_CLOSE int process = open_process(launcher->pidfd);
    if ((r = process) >= 0 && (r = mirror_map(process, "uid_map")) == 0 &&
        (r = mirror_map(process, "gid_map")) == 0)
        r = peer_send(launcher, (struct message){MESSAGE_MAPPED}, NULL, NULL, 0);
    if (r == 0)
        return 0;
    /* The launcher's own report, if it failed first, says more than what followed from it. */
    if (poll(&(struct pollfd){launcher->control, POLLIN}, 1, 0) > 0)
        return explain_silence(launcher, r, error);
    return explain_step(STEP_IDENTITY, r, error);
}

int launcher_clone(const struct peer *launcher, struct start start, int template, struct peer *child,
                   struct error *error)
{
    int ends[2];
    int r = make_pair(ends);
    if (r < 0)
        return explain_step(STEP_DESCRIPTORS, r, error);
    struct message message = {MESSAGE_START, .start = start};
    r = fd_send(launcher->control, &message, sizeof message, (int[]){ends[1], template}, template <0 ? 1 : 2);
    fd_close(&ends[1]);
    if (r < 0) {
        fd_close(&ends[0]);
        return explain_silence(launcher, r, error);
    }
    *child = (struct peer){-1, ends[0]};
    return 0;
}
