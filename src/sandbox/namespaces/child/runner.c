/* The process that becomes the command. It is wholly confined before it learns what it will run.
 *
 * Until the view is finished it shares errno with a running init, so those steps call the kernel directly. */
#include "sandbox/namespaces/child/child.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/fd.h"
#include "sandbox/namespaces/child/kernel_call.h"
#include "sandbox/namespaces/filter.h"

static int enter_cgroup(struct child *child)
{
    for (unsigned i = 0; i < child->cgroup_fds.join_count; i++) {
        int r = KERNEL_TRY(write, child->cgroup_fds.join[i], "0", 1);
        if (r < 0)
            return r;
    }
    /* Only now, so that the namespace's root is the call's own cgroup. */
    return KERNEL_TRY(unshare, CLONE_NEWCGROUP);
}

/* Away from the caller's terminal, and with the signal handling that a new process expects. */
static int start_session(struct child *child)
{
    (void)child;
    /* In the kernel's layouts, zeros are the default action and the empty set. */
    static const uint64_t default_action[4], no_signals;
    int r = 0;
    for (int number = 1; number <= SIGSYS && r == 0; number++)
        if (number != SIGKILL && number != SIGSTOP)
            r = KERNEL_TRY(rt_sigaction, number, default_action, NULL, sizeof no_signals);
    if (r == 0)
        r = KERNEL_TRY(setsid, 0);
    return r < 0 ? r : KERNEL_TRY(rt_sigprocmask, SIG_SETMASK, &no_signals, NULL, sizeof no_signals);
}

static int set_limit(int resource, uint64_t value)
{
    struct rlimit limit = {value, value};
    return value == LIMIT_NONE ? 0 : KERNEL_TRY(prlimit64, 0, resource, &limit);
}

static int set_limits(struct child *child)
{
    const struct limits *limits = &child->plan->limits;
    /* A limit of 0 does not stop a dump that is piped to the host's crash handler. A limit of 1 does. */
    int r = set_limit(RLIMIT_CORE, 1) < 0 ? set_limit(RLIMIT_CORE, 0) : 0;
    /* The CPU limit does not hold a real-time task. */
    if (r == 0)
        r = set_limit(RLIMIT_RTPRIO, 0);
    if (r == 0)
        r = set_limit(RLIMIT_CPU, limits->cpu_seconds);
    if (r == 0)
        r = set_limit(RLIMIT_FSIZE, limits->file_size);
    return r < 0 ? r : set_limit(RLIMIT_NOFILE, limits->nofile);
}

static int become_owner(const struct plan *plan)
{
    if (plan->uid == geteuid())
        return 0;
    int r = KERNEL_TRY(setgroups, 0, NULL);
    if (r == 0)
        r = KERNEL_TRY(setresgid, plan->gid, plan->gid, plan->gid);
    return r < 0 ? r : KERNEL_TRY(setresuid, plan->uid, plan->uid, plan->uid);
}

static int drop_privileges(struct child *child)
{
    /* With an empty bounding set, uid 0 regains nothing at exec. The first unknown number ends the list. */
    int capability = 0, r;
    while ((r = KERNEL_TRY(prctl, PR_CAPBSET_DROP, capability)) == 0)
        capability++;
    if (r != -EINVAL || capability <= CAP_AUDIT_READ || (r = become_owner(child->plan)) < 0)
        return r;
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    static const struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3];
    r = KERNEL_TRY(capset, &header, none);
    return r < 0 ? r : KERNEL_TRY(prctl, PR_SET_NO_NEW_PRIVS, 1);
}

static int filter_system_calls(struct child *child)
{
    (void)child;
    struct sock_fprog program = {filter_length, (struct sock_filter *)filter_program};
    return KERNEL_TRY(seccomp, SECCOMP_SET_MODE_FILTER, 0, &program);
}

static int await_release(struct child *child)
{
    struct message ready = {MESSAGE_READY, .guarantees = child->guarantees};
    int r = fd_send(child->control, &ready, sizeof ready, (int[]){child->root, child->network}, 2);
    /* Nothing but the control socket stays open, which also makes room under a small descriptor limit. */
    if (r < 0 || (r = checked(close_range((unsigned)child->control + 1, ~0U, 0))) < 0)
        return r;
    char byte = 0;
    size_t count = COUNT(child->streams);
    ssize_t got = fd_receive(child->control, &byte, 1, child->streams, &count);
    if (got != 1 || byte != RELEASE_BYTE)
        return got < 0 ? (int)got : -EPIPE;
    const bool *has = child->exec_args->has_stream;
    return count == (size_t)has[0] + has[1] + has[2] ? 0 : -EPROTO;
}

static int connect_streams(struct child *child)
{
    const int *next = child->streams;
    for (int stream = 0; stream < 3; stream++) {
        AUTO_CLOSE int fd =
            child->exec_args->has_stream[stream] ? *next++ : open("/dev/null", O_RDWR | O_CLOEXEC);
        if (fd < 0 || dup2(fd, stream) < 0)
            return -errno;
    }
    return child->exec_args->terminal < 0 ? 0 : checked(ioctl(child->exec_args->terminal, TIOCSCTTY, 0));
}

static int enter_directory(struct child *child)
{
    return checked(chdir(child->exec_args->directory));
}

/* A program that cannot be run is the command's failure, as in a shell, and not the sandbox's. */
static noreturn void execute(const struct exec_args *exec_args)
{
    environ = exec_args->environment;
    execvp(exec_args->program, exec_args->argv);
    int status = errno == ENOENT ? 127 : 126;
    const char *parts[] = {"stile: ", exec_args->program, ": ",
                           status == 127 ? "command not found" : strerrordesc_np(errno), "\n"};
    struct iovec line[COUNT(parts)];
    for (size_t i = 0; i < COUNT(parts); i++)
        line[i] = (struct iovec){(void *)parts[i], strlen(parts[i])};
    while (writev(STDERR_FILENO, line, COUNT(line)) < 0 && errno == EINTR)
        continue;
    _exit(status);
}

void child_run(struct child *child)
{
    static const struct child_step steps[] = {
        /* Outermost first: whole-tree limits, then this process's own. */
        {STEP_CGROUP, enter_cgroup, GUARANTEE_CGROUP_NAMESPACE},
        {STEP_SESSION, start_session},
        {STEP_RLIMITS, set_limits, GUARANTEE_RLIMITS},
        /* Landlock and seccomp both need no_new_privs, and seccomp forbids the calls above. */
        {STEP_PRIVILEGES, drop_privileges, GUARANTEE_NO_CAPABILITIES | GUARANTEE_NO_NEW_PRIVS},
        {STEP_SECCOMP, filter_system_calls, GUARANTEE_SECCOMP},
        {STEP_RUNNER, child_await_view},
        {STEP_LANDLOCK, child_landlock_enforce},
        {STEP_RELEASE, await_release},
        {STEP_STREAMS, connect_streams},
        {STEP_DIRECTORY, enter_directory},
    };
    child_apply(child, steps, COUNT(steps));
    execute(child->exec_args);
}
