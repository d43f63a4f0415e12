/* stile-launcher: the process from which every sandbox of a session is cloned.
 *
 * It is a program of its own so that a sandbox's init has none of the supervisor's memory. It starts with no
 * variables and no arguments, and hears only the session's ids and limits. A sandbox's view and command go
 * straight to that sandbox, over a socket that the launcher passes on and closes.
 *
 * It lives in the session's user and network namespaces, but stays in the host's mount namespace, so that
 * what it clones can copy the host's mounts as they are now. Its clones are the supervisor's children, and do
 * not depend on it. It exits when its socket closes, which is also how it ends with a killed supervisor. */
#include "sandbox/launcher/child/child.h"

#include <fcntl.h>
#include <linux/sched.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"

/* The supervisor's descriptors and working directory would otherwise be held open for the whole session. */
static int drop_inheritance(struct child *child)
{
    (void)child;
    return checked(close_range(CONTROL_FD + 1, ~0U, 0) < 0 ? -1 : chdir("/"));
}

/* Untouched pages cost nothing, but a huge one would be cleared whole in every clone. */
static int receive_settings(struct child *child)
{
    child->inbox = mmap(NULL, sizeof *child->inbox, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (child->inbox == MAP_FAILED)
        return -errno;
    madvise(child->inbox, sizeof *child->inbox, MADV_NOHUGEPAGE);
    int r = child_receive(child, MESSAGE_SETTINGS, NULL, &(size_t){0});
    child->settings = child->inbox->message.settings;
    return r == 0 && child->settings.version != PROTOCOL_VERSION ? -EPROTO : r;
}

static int make_user_namespace(struct child *child)
{
    struct message unshared = {MESSAGE_UNSHARED};
    if (unshare(CLONE_NEWUSER) < 0)
        return -errno;
    return child->settings.privileged ? fd_send(child->control, &unshared, sizeof unshared, NULL, 0) : 0;
}

static int map_own_id(const char *file, unsigned id)
{
    char map[48];
    char *end = stpcpy(child_format_number(map, id), " ");
    stpcpy(child_format_number(end, id), " 1");
    return file_poke(AT_FDCWD, file, map);
}

static int map_identity(struct child *child)
{
    if (child->settings.privileged)
        return child_receive(child, MESSAGE_MAPPED, NULL, &(size_t){0});
    int r = file_poke(AT_FDCWD, "/proc/self/setgroups", "deny");
    if (r == 0)
        r = map_own_id("/proc/self/uid_map", child->settings.own_uid);
    return r < 0 ? r : map_own_id("/proc/self/gid_map", child->settings.own_gid);
}

/* Every init inherits this. Only after the id maps: they need a dumpable process. */
static int forbid_inspection(struct child *child)
{
    (void)child;
    return checked(prctl(PR_SET_DUMPABLE, 0));
}

/* If the supervisor cannot be told of the child, it has hung up, and the child meets that too. */
static int clone_child(struct child *child, int control, int template)
{
    struct start start = child->inbox->message.start;
    AUTO_CLOSE int pidfd = -1;
    struct clone_args how = {.flags = CLONE_PARENT | CLONE_PIDFD |
                                      (start.makes_template || start.covers ? 0 : CLONE_NEWPID),
                             .pidfd = (uintptr_t)&pidfd};
    bool plain = child->settings.without_namespaces;
    /* Containers refuse clone3. */
    long pid = plain ? syscall(SYS_clone, CLONE_PARENT | CLONE_PIDFD | SIGCHLD, 0, &pidfd, 0, 0)
                     : syscall(SYS_clone3, &how, sizeof how);
    if (pid < 0)
        return child_report_failure(control, plain ? STEP_RUNNER : STEP_NAMESPACES, -errno, NULL);
    if (pid > 0)
        return fd_send(control, &(struct message){MESSAGE_STARTED}, sizeof(struct message), &pidfd, 1);
    child->start = start;
    child->control = control;
    child->template = template;
    child->has_template = template >= 0;
    if (start.without_landlock)
        child->settings.landlock_abi = 0;
    if (plain)
        child_init_without_namespaces(child);
    if (start.makes_template)
        child_make_template(child);
    if (start.covers)
        child_make_cover(child);
    child->guarantees |= GUARANTEE_PID_NAMESPACE;
    child_init(child);
}

int main(void)
{
    static const struct child_step steps[] = {
        {STEP_DESCRIPTORS, child_take_control},
        {STEP_DESCRIPTORS, drop_inheritance},
        {STEP_LAUNCHER, receive_settings},
    };
    static const struct child_step plain_steps[] = {{STEP_PRIVILEGES, forbid_inspection}};
    static const struct child_step namespace_steps[] = {
        {STEP_NAMESPACES, make_user_namespace, GUARANTEE_USER_NAMESPACE},
        /* It is slow, and a privileged supervisor writes the id maps meanwhile. */
        {STEP_NETWORK, child_make_network, GUARANTEE_NETWORK_NAMESPACE},
        {STEP_IDENTITY, map_identity},
        {STEP_PRIVILEGES, forbid_inspection},
        {STEP_LOOPBACK, child_raise_loopback},
    };
    struct child child = {.control = STDIN_FILENO};
    struct stat input;
    if (fstat(child.control, &input) < 0 || !S_ISSOCK(input.st_mode)) {
        static const char line[] = LAUNCHER_NAME " is started by stile, and is of no use by itself\n";
        _exit(fd_write_all(STDERR_FILENO, line, sizeof line - 1) < 0 ? 126 : 125);
    }
    child_apply(&child, steps, COUNT(steps));
    if (child.settings.without_namespaces)
        child_apply(&child, plain_steps, COUNT(plain_steps));
    else
        child_apply(&child, namespace_steps, COUNT(namespace_steps));
    for (;;) {
        int fds[] = {-1, -1};
        if (child_receive(&child, MESSAGE_START, fds, &(size_t){COUNT(fds)}) < 0)
            _exit(0);
        clone_child(&child, fds[0], fds[1]);
        fd_close(&fds[0]);
        fd_close(&fds[1]);
    }
}
