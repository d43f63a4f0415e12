/* Process 1 of a sandbox.
 *
 * It builds the view and starts the runner, which becomes the command. It stays outside the cgroup, so that
 * no limit can kill it before it has reported. The command cannot reach it: it keeps capabilities that the
 * command lacks, it is not dumpable, and the kernel drops signals to a namespace's init. Before the command
 * can start, init is held to the few system calls that reaping takes. When it exits, for whatever reason, the
 * kernel kills every process in the sandbox. All its signals are blocked, as the launcher's are.
 *
 * Without namespaces it is an ordinary process, which adopts the command's orphans, and must itself kill them
 * before it exits. Landlock and the mediator keep the command from it. */
#include "sandbox/launcher/child/child.h"

#include <fcntl.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/process.h"
#include "sandbox/launcher/filter.h"

static int join_template(struct child *child)
{
    AUTO_CLOSE int template = fd_take(&child->template);
    return child->has_template ? checked(setns(template, CLONE_NEWNS)) : 0;
}

/* Not among the flags of clone, so that the launcher is free for the next sandbox meanwhile. */
static int make_namespaces(struct child *child)
{
    (void)child;
    return checked(unshare(CLONE_NEWNS | CLONE_NEWIPC | CLONE_NEWUTS));
}

static int open_network(struct child *child)
{
    int r = child->start.own_network ? child_make_network(child) : 0;
    if (r == 0 && child->start.own_network)
        r = child_raise_loopback(child);
    return r < 0 ? r : checked(child->network = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC));
}

static int receive_cgroup_fds(struct child *child)
{
    int fds[CGROUP_JOIN_MAX + 1];
    size_t count = COUNT(fds);
    int r = child_receive(child, MESSAGE_CGROUP, fds, &count);
    if (r < 0)
        return r;
    size_t first = child->inbox->message.has_clone_into ? 1 : 0;
    if (count < first || count - first > CGROUP_JOIN_MAX)
        return -EPROTO;
    child->awaits_layers = child->inbox->message.payload;
    child->cgroup_fds.clone_into = first ? fds[0] : -1;
    child->cgroup_fds.join_count = (unsigned)(count - first);
    memcpy(child->cgroup_fds.join, fds + first, child->cgroup_fds.join_count * sizeof(int));
    return 0;
}

/* A plain fork, which is cheap for so small a program. The runner confines itself while init finishes the
 * view. */
static int start_runner(struct child *child)
{
    int ends[2];
    struct clone_args how = {.exit_signal = SIGCHLD};
    if (child->cgroup_fds.clone_into >= 0) {
        how.flags = CLONE_INTO_CGROUP;
        how.cgroup = (unsigned)child->cgroup_fds.clone_into;
    }
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    /* A session's sandbox is built ahead, and the other processor may be running a call. */
    if (!child->has_template && !child->settings.without_namespaces)
        child->runner_move = cpu_move_plan();
    /* Containers refuse clone3. */
    child->runner =
        (pid_t)(how.flags || !child->settings.without_namespaces ? syscall(SYS_clone3, &how, sizeof how)
                                                                 : syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0));
    if (child->runner < 0)
        return -errno;
    child->link = ends[child->runner == 0];
    fd_close(&ends[child->runner != 0]);
    if (child->runner == 0)
        child_run(child);
    return cpu_move_apply(&child->runner_move, child->runner);
}

static int watch_children(struct child *child)
{
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGCHLD);
    return checked(child->signals = signalfd(-1, &wanted, SFD_CLOEXEC));
}

static int forbid_new_privileges(struct child *child)
{
    (void)child;
    return checked(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
}

static int filter_own_calls(struct child *child)
{
    return checked(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0,
                           child->settings.without_namespaces ? &subreaper_filter : &init_filter));
}

/* Lets the runner use the finished view. Until it has been released, or has died, the control socket is
 * the runner's to read; either closes its end of the link, unless it stays as the leader (see leader.c). */
static int hand_over(struct child *child)
{
    char byte = 0;
    int r = fd_send(child->link, &byte, 1, NULL, 0);
    if (r < 0)
        return r;
    /* Without namespaces, the supervisor ends a runner that waits for the mediator by hanging up. */
    struct pollfd ends[] = {{child->link, POLLIN}, {child->control}};
    if (child->settings.without_namespaces && poll(ends, COUNT(ends), -1) > 0 && !ends[0].revents)
        return 0;
    ssize_t got = fd_receive(child->link, &child->command, sizeof child->command, NULL, &(size_t){0});
    /* Without namespaces, exiting would leave a command that may be running. */
    return got < 0 && !child->settings.without_namespaces ? -ESRCH : 0;
}

void child_init(struct child *child)
{
    static const struct child_step steps[] = {
        /* First: it takes the place of the launcher's socket, through which sandboxes can be ordered. */
        {STEP_DESCRIPTORS, child_take_control},
        {STEP_JOIN, join_template},
        {STEP_NAMESPACES, make_namespaces,
         GUARANTEE_MOUNT_NAMESPACE | GUARANTEE_IPC_NAMESPACE | GUARANTEE_UTS_NAMESPACE},
        {STEP_NETWORK, open_network},
        /* Before the mounts, which add their rules to it. */
        {STEP_LANDLOCK, child_landlock_open},
        {STEP_ROOT, child_make_root},
        {STEP_MOUNT, child_mount_part},
        {STEP_CGROUP, receive_cgroup_fds},
        {STEP_RUNNER, start_runner},
        {STEP_MOUNT, child_mount_part},
        {STEP_MOUNT, child_await_layers},
        /* It changes the runner's root too. */
        {STEP_PIVOT, child_pivot},
        {STEP_DESCRIPTORS, child_keep_only_link},
        {STEP_SIGNALS, watch_children},
        {STEP_PRIVILEGES, forbid_new_privileges},
        {STEP_SECCOMP, filter_own_calls},
        {STEP_RUNNER, hand_over},
    };
    child_apply(child, steps, COUNT(steps));
    child_reap(child);
}

/* In a session of its own, so that what kills the supervisor's process group leaves it to end the command. */
static int adopt_orphans(struct child *child)
{
    (void)child;
    return checked(setsid() < 0 ? -1 : prctl(PR_SET_CHILD_SUBREAPER, 1));
}

void child_init_without_namespaces(struct child *child)
{
    static const struct child_step steps[] = {
        {STEP_DESCRIPTORS, child_take_control},
        {STEP_SESSION, adopt_orphans},
        {STEP_CGROUP, receive_cgroup_fds},
        {STEP_RUNNER, start_runner},
        {STEP_DESCRIPTORS, child_keep_only_link},
        {STEP_SIGNALS, watch_children},
        {STEP_PRIVILEGES, child_drop_privileges},
        {STEP_SECCOMP, filter_own_calls},
        {STEP_RUNNER, hand_over},
    };
    child_apply(child, steps, COUNT(steps));
    child_reap(child);
}
