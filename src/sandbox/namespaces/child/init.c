/* Process 1 of a sandbox.
 *
 * It builds the view and starts the runner, which becomes the command. It stays outside the cgroup, so that
 * no limit can kill it before it has reported. The command cannot reach it: it keeps capabilities that the
 * command lacks, it is not dumpable, and the kernel drops signals to a namespace's init. When it exits, for
 * whatever reason, the kernel kills every process in the sandbox. */
#include "sandbox/namespaces/child/child.h"

#include <signal.h>
#include <string.h>
#include <sys/prctl.h>

/* Blocks everything, so that no handler of the supervisor's runs here. The runner undoes it. */
static int block_signals(struct child *child)
{
    (void)child;
    sigset_t all;
    sigfillset(&all);
    if (signal(SIGCHLD, SIG_DFL) == SIG_ERR)
        return -errno;
    return checked(sigprocmask(SIG_SETMASK, &all, NULL));
}

/* Its memory is a copy of the supervisor's. Only after the id maps: they need a dumpable process. */
static int forbid_inspection(struct child *child)
{
    (void)child;
    return checked(prctl(PR_SET_DUMPABLE, 0));
}

static int receive_cgroup_fds(struct child *child)
{
    struct message cgroup_fds;
    int fds[CGROUP_JOIN_MAX + 1];
    size_t count = COUNT(fds);
    int r = child_receive(child, MESSAGE_CGROUP, &cgroup_fds, fds, &count);
    if (r < 0)
        return r;
    size_t first = cgroup_fds.has_clone_into ? 1 : 0;
    if (count < first || count - first > CGROUP_JOIN_MAX)
        return -EPROTO;
    child->cgroup_fds.clone_into = first ? fds[0] : -1;
    child->cgroup_fds.join_count = (unsigned)(count - first);
    memcpy(child->cgroup_fds.join, fds + first, child->cgroup_fds.join_count * sizeof(int));
    return 0;
}

void child_init(struct child *child)
{
    static const struct child_step steps[] = {
        /* First, so that no other sandbox's pipe or lock stays open through this process. */
        {STEP_DESCRIPTORS, child_isolate_descriptors},
        {STEP_SIGNALS, block_signals},
        {STEP_NAMESPACES, child_make_namespaces,
         GUARANTEE_MOUNT_NAMESPACE | GUARANTEE_IPC_NAMESPACE | GUARANTEE_UTS_NAMESPACE},
        {STEP_NETWORK, child_make_network, GUARANTEE_NETWORK_NAMESPACE},
        {STEP_IDENTITY, child_map_identity},
        {STEP_PRIVILEGES, forbid_inspection},
        {STEP_LOOPBACK, child_raise_loopback},
        /* Before the mounts, which add their rules to it. */
        {STEP_LANDLOCK, child_landlock_open},
        {STEP_ROOT, child_make_root},
        {STEP_MOUNT, child_mount_part},
        {STEP_CGROUP, receive_cgroup_fds},
        {STEP_RUNNER, child_launch_early},
        {STEP_MOUNT, child_mount_part},
        /* It changes the root of a runner that has started, too. */
        {STEP_PIVOT, child_pivot},
        {STEP_RUNNER, child_launch},
    };
    child_apply(child, steps, COUNT(steps));
    child_reap(child, child->runner);
}
