/* The process that becomes the command. It is wholly confined before it learns what it will run. */
#include "sandbox/launcher/child/child.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/kernel.h"
#include "sandbox/emulation/calls.h"
#include "sandbox/launcher/filter.h"
#include "sandbox/mediator/calls.h"

static int leave_inits_cpu(struct child *child)
{
    return cpu_move_apply(&child->runner_move, 0);
}

static int enter_cgroup(struct child *child)
{
    for (unsigned i = 0; i < child->cgroup_fds.join_count; i++)
        if (write(child->cgroup_fds.join[i], "0", 1) < 0)
            return -errno;
    /* Only now, so that the namespace's root is the call's own cgroup. */
    if (child->settings.without_namespaces)
        return 0;
    child->guarantees |= GUARANTEE_CGROUP_NAMESPACE;
    return checked(unshare(CLONE_NEWCGROUP));
}

/* Away from the caller's terminal, and with the signal handling that a new process expects. */
static int start_session(struct child *child)
{
    (void)child;
    /* In the kernel's layouts, zeros are the default action and the empty set. The C library would not reset
     * the signals that it keeps for itself, and its posix_spawn leaves those ignored. */
    static const uint64_t default_action[4], no_signals;
    for (int number = 1; number < NSIG; number++)
        if (number != SIGKILL && number != SIGSTOP &&
            syscall(SYS_rt_sigaction, number, default_action, NULL, sizeof no_signals) < 0)
            return -errno;
    return checked(
        setsid() < 0 ? -1 : syscall(SYS_rt_sigprocmask, SIG_SETMASK, &no_signals, NULL, sizeof no_signals));
}

static int set_limit(int resource, uint64_t value)
{
    return value == LIMIT_NONE ? 0 : checked(setrlimit(resource, &(struct rlimit){value, value}));
}

static int set_limits(struct child *child)
{
    const struct limits *limits = &child->settings.limits;
    /* A limit of 0 does not stop a dump that is piped to the host's crash handler. A limit of 1 does. */
    int r = set_limit(RLIMIT_CORE, 1) < 0 ? set_limit(RLIMIT_CORE, 0) : 0;
    /* The CPU limit does not hold a real-time task. */
    if (r == 0)
        r = set_limit(RLIMIT_RTPRIO, 0);
    if (r == 0)
        r = set_limit(RLIMIT_CPU, limits->cpu_seconds);
    return r < 0 ? r : set_limit(RLIMIT_FSIZE, limits->file_size);
}

/* Only once this process has sent its descriptors. The kernel refuses to pass one while the user's processes
 * together have more in flight than the sender may have open. */
static int limit_descriptors(struct child *child)
{
    return set_limit(RLIMIT_NOFILE, child->settings.limits.nofile);
}

static int become_owner(const struct launcher_settings *settings)
{
    if (settings->uid == geteuid())
        return 0;
    if (setgroups(0, NULL) < 0 || setresgid(settings->gid, settings->gid, settings->gid) < 0)
        return -errno;
    return checked(setresuid(settings->uid, settings->uid, settings->uid));
}

int child_drop_privileges(struct child *child)
{
    /* With an empty bounding set, uid 0 regains nothing at exec. The first unknown number ends the list. */
    int capability = 0, r;
    while ((r = checked(prctl(PR_CAPBSET_DROP, capability, 0, 0, 0))) == 0)
        capability++;
    /* Without a user namespace only root may change that set. no_new_privs keeps exec from using it. */
    bool is_done =
        (r == -EINVAL && capability > CAP_AUDIT_READ) || (r == -EPERM && child->settings.without_namespaces);
    if (!is_done || (r = become_owner(&child->settings)) < 0)
        return r;
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    static const struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3];
    r = checked(syscall(SYS_capset, &header, none));
    return r < 0 ? r : checked(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
}

static int filter_system_calls(struct child *child)
{
    (void)child;
    return checked(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &command_filter));
}

/* Init says when it has left the host's root and is under its own filter. */
static int await_view(struct child *child)
{
    char byte;
    return fd_receive(child->link, &byte, 1, NULL, &(size_t){0}) == 1 ? 0 : -EPIPE;
}

/* Without namespaces the supervisor makes it, while this process does the steps before. */
static int receive_ruleset(struct child *child)
{
    size_t count = 1;
    if (!child->settings.without_namespaces)
        return 0;
    int r = child_receive(child, MESSAGE_RULESET, &child->ruleset, &count);
    /* READY comes with two descriptors, for which the supervisor has no use here. */
    child->root = child->network = child->ruleset;
    return r == 0 && !count ? -EPROTO : r;
}

static int await_release(struct child *child)
{
    size_t count = COUNT(child->streams);
    int r;
    if ((r = child_send_ready(child, child->root, child->network)) < 0 ||
        (r = child_keep_only_link(child)) < 0 ||
        (r = child_receive(child, MESSAGE_RELEASE, child->streams, &count)) < 0)
        return r;
    const bool *has = child->inbox->message.exec_args.has_stream;
    return count == (size_t)has[0] + has[1] + has[2] ? 0 : -EPROTO;
}

static int connect_streams(struct child *child)
{
    const struct exec_args *exec_args = &child->inbox->message.exec_args;
    const int *next = child->streams;
    if (exec_args->terminal >= 0 && (child->link = fcntl(LINK_FD, F_DUPFD_CLOEXEC, CONTROL_FD)) < 0)
        return -errno;
    for (int stream = 0; stream < 3; stream++) {
        AUTO_CLOSE int fd = exec_args->has_stream[stream] ? *next++ : open("/dev/null", O_RDWR | O_CLOEXEC);
        if (fd < 0 || dup2(fd, stream) < 0)
            return -errno;
    }
    return exec_args->terminal < 0 ? 0 : checked(ioctl(exec_args->terminal, TIOCSCTTY, 0));
}

static char *next_text(char *text)
{
    return strchr(text, '\0') + 1;
}

/* Returns the listener. A process can have only one, and an outer sandbox may hold it: -EBUSY. Before
 * Linux 5.19 a signal could make a call run twice: -EINVAL. */
static int trap_calls(const struct child *child)
{
    struct sock_filter code[TRAP_FILTER_MAX];
    bool lookups = child->inbox->message.exec_args.lookups;
    struct sock_fprog program = {child->settings.without_namespaces
                                     ? emulated_filter_write(code, child->settings.landlock_abi, lookups)
                                     : trap_filter_write(code, lookups),
                                 code};
    int fd =
        (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                     SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, &program);
    /* An outer filter may answer for the kernel, with a success that brings no listener. */
    return fd < 0 ? -errno : fd == 0 ? -EBUSY : fd;
}

/* Without namespaces nothing runs without the mediator, which must be able to read this process's memory. */
static int hand_over_everything(struct child *child)
{
    if (prctl(PR_SET_DUMPABLE, 1) < 0 || prctl(PR_SET_PDEATHSIG, SIGKILL) < 0)
        return -errno;
    AUTO_CLOSE int listener = trap_calls(child);
    child->guarantees |= GUARANTEE_MEDIATOR;
    return listener < 0 ? listener : child_send_ready(child, listener, listener);
}

static int hand_over_writes(struct child *child)
{
    const struct exec_args *exec_args = &child->inbox->message.exec_args;
    if (child->settings.without_namespaces)
        return hand_over_everything(child);
    if (!exec_args->answers)
        return 0;
    char *direct = child->inbox->payload;
    for (size_t i = 0; i < 2 + exec_args->argument_count + exec_args->variable_count; i++)
        direct = next_text(direct);
    bool mediated = exec_args->mediated && child->settings.landlock_abi;
    AUTO_CLOSE int mounts = fd_open(AT_FDCWD, "/proc/self/ns/mnt", O_RDONLY, 0, 0);
    /* Before the filter, which would trap its opens while nobody answers. */
    AUTO_CLOSE int ruleset = mediated ? child_landlock_narrow(child, direct, exec_args->direct_count) : -1;
    if (mounts < 0 || (mediated && ruleset < 0))
        return mounts < 0 ? mounts : ruleset;
    AUTO_CLOSE int listener =
        mediated || (exec_args->lookups && !exec_args->mediated) ? trap_calls(child) : -EBUSY;
    if (listener == -EBUSY || listener == -EINVAL)
        return child_send_ready(child, mounts, mounts);
    if (listener < 0 || (mediated && syscall(SYS_landlock_restrict_self, ruleset, 0) < 0))
        return listener < 0 ? listener : -errno;
    child->guarantees |= GUARANTEE_MEDIATOR;
    int r = child_send_ready(child, mounts, listener);
    fd_close(&listener);
    /* This is trapped, and so waits until the mediator has mounted what the command is to see. */
    if (r == 0 && mediated)
        (void)!access("", W_OK);
    return r;
}

/* So that the mediator can read the directory and the program from this process's memory, as it can after the
 * exec. The leader, which stays, must not become so. */
static int allow_inspection(struct child *child)
{
    return child->guarantees & GUARANTEE_MEDIATOR ? checked(prctl(PR_SET_DUMPABLE, 1)) : 0;
}

static int enter_directory(struct child *child)
{
    return checked(chdir(next_text(child->inbox->payload)));
}

/* Fills `list` with `count` strings from `*text` on, and a NULL. Returns where it ends. */
static char **make_list(char **list, size_t count, char **text)
{
    for (; count; count--, *text = next_text(*text))
        *list++ = *text;
    *list = NULL;
    return list + 1;
}

/* A program that cannot be run is the command's failure, as in a shell, and not the sandbox's. */
static noreturn void execute(struct inbox *inbox)
{
    char *program = inbox->payload, *text = next_text(next_text(program));
    char **argv = (char **)(void *)inbox->payload + inbox->message.payload / sizeof(char *) + 1;
    environ = make_list(argv, inbox->message.exec_args.argument_count, &text);
    make_list(environ, inbox->message.exec_args.variable_count, &text);
    execvp(program, argv);
    int status = errno == ENOENT ? 127 : 126;
    const char *parts[] = {"stile: ", program, ": ",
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
        {STEP_RUNNER, leave_inits_cpu},
        {STEP_MOUNT, child_mount_layers},
        /* Outermost first: whole-tree limits, then this process's own. */
        {STEP_CGROUP, enter_cgroup},
        {STEP_SESSION, start_session},
        {STEP_RLIMITS, set_limits, GUARANTEE_RLIMITS},
        /* Landlock and seccomp both need no_new_privs, and seccomp forbids the calls above. */
        {STEP_PRIVILEGES, child_drop_privileges, GUARANTEE_NO_CAPABILITIES | GUARANTEE_NO_NEW_PRIVS},
        {STEP_SECCOMP, filter_system_calls, GUARANTEE_SECCOMP},
        {STEP_RUNNER, await_view},
        {STEP_LANDLOCK, receive_ruleset},
        {STEP_LANDLOCK, child_landlock_enforce},
        {STEP_RELEASE, await_release},
        {STEP_STREAMS, connect_streams},
        {STEP_MEDIATOR, hand_over_writes},
        {STEP_STREAMS, child_leave_leader},
        {STEP_RLIMITS, limit_descriptors},
        {STEP_MEDIATOR, allow_inspection},
        {STEP_DIRECTORY, enter_directory},
    };
    child_apply(child, steps, COUNT(steps));
    execute(child->inbox);
}
