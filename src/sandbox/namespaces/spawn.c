#include "sandbox/namespaces/spawn.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/capability.h>
#include <linux/sched.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/process.h"
#include "sandbox/namespaces/shared.h"

#define SETUP_PATIENCE (60 * SECOND)
#define JOINER_STACK_SIZE (256 * KIB)

static bool is_privileged(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct held[_LINUX_CAPABILITY_U32S_3] = {0};
    unsigned needed = 1U << CAP_SETUID | 1U << CAP_SETGID;
    return geteuid() == 0 && syscall(SYS_capget, &header, held) == 0 &&
           (held[0].effective & needed) == needed;
}

struct cloning {
    struct child child;
    void (*entry)(struct child *);
    uint64_t flags;
    int pidfd;
    enum step step;
    int result; /* the child's number, or a negative errno */
};

static void clone_child(struct cloning *cloning)
{
    struct clone_args how = {.flags = cloning->flags | CLONE_PIDFD, .pidfd = (uintptr_t)&cloning->pidfd};
    long pid = syscall(SYS_clone3, &how, sizeof how);
    if (pid == 0)
        cloning->entry(&cloning->child);
    cloning->step = STEP_NAMESPACES;
    cloning->result = pid < 0 ? -errno : (int)pid;
}

static int join_and_clone(void *argument)
{
    struct cloning *cloning = argument;
    const struct shared_namespaces *shared = cloning->child.plan->shared;
    if (setns(shared->user, CLONE_NEWUSER) < 0 || setns(shared->mount, CLONE_NEWNS) < 0 ||
        setns(shared->network, CLONE_NEWNET) < 0)
        cloning->result = -errno;
    else
        clone_child(cloning);
    return 0;
}

/* A thread cannot enter a user namespace, so a short-lived process does. It shares this one's memory and
 * descriptors, and what it clones becomes this one's child. */
static void clone_within_shared(struct cloning *cloning)
{
    AUTO_FREE char *stack = xresize(NULL, JOINER_STACK_SIZE, 1);
    AUTO_CLOSE int joiner = -1;
    cloning->flags |= CLONE_PARENT;
    cloning->step = STEP_JOIN;
    cloning->result = -EINTR;
    if (clone(join_and_clone, stack + JOINER_STACK_SIZE, CLONE_VM | CLONE_VFORK | CLONE_FILES | CLONE_PIDFD,
              cloning, &joiner) < 0) {
        cloning->result = -errno;
        return;
    }
    siginfo_t ignored;
    TEMP_FAILURE_RETRY(waitid(P_PIDFD, (id_t)joiner, &ignored, WEXITED | __WALL));
}

/* The child's folder in /proc. Its number cannot be reused, since it is not reaped yet. */
static int open_process(int pidfd)
{
    AUTO_FREE char *about = xformat("/proc/self/fdinfo/%d", pidfd);
    AUTO_BUF struct buf text = {0};
    int r = file_read(AT_FDCWD, about, 4 * KIB, &text);
    const char *line = r < 0 ? NULL : strstr(buf_text(&text), "Pid:");
    if (!line)
        return r < 0 ? r : -ESRCH;
    AUTO_FREE char *path = xformat("/proc/%ld", strtol(line + strlen("Pid:"), NULL, 10));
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
 * owner. */
static int map_all_ids(const struct spawned *spawned)
{
    struct message mapped = {.kind = MESSAGE_MAPPED};
    AUTO_CLOSE int process = open_process(spawned->pidfd);
    int r = process < 0 ? process : mirror_map(process, "uid_map");
    if (r == 0)
        r = mirror_map(process, "gid_map");
    return r < 0 ? r : fd_send(spawned->control, &mapped, sizeof mapped, NULL, 0);
}

/* The child's own report, if it failed first, says more than the supervisor's failure that followed from it.
 */
static int abandon(struct spawned *spawned, enum step step, int code, struct error *error)
{
    struct message report;
    struct error ending;
    bool reported = recv(spawned->control, &report, sizeof report, MSG_DONTWAIT) == sizeof report &&
                    report.kind == MESSAGE_FAILED;
    int r = reported ? explain_failure(&report.failure, error) : explain_step(step, code, error);
    if (spawn_end(spawned, &ending) < 0) {
        *error = ending;
        return -ECHILD;
    }
    return r;
}

int spawn(const struct plan *plan, const struct exec_args *exec_args, uint64_t namespaces,
          void (*entry)(struct child *), struct spawned *spawned, struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return explain_step(STEP_DESCRIPTORS, -errno, error);
    struct cloning cloning = {
        .child = {.plan = plan,
                  .exec_args = exec_args,
                  .control = ends[1],
                  .privileged = is_privileged(),
                  .guarantees =
                      GUARANTEE_USER_NAMESPACE | (namespaces & CLONE_NEWPID ? GUARANTEE_PID_NAMESPACE : 0)},
        .entry = entry,
        .flags = namespaces | (plan->shared ? 0 : CLONE_NEWUSER),
        .pidfd = -1,
    };
    struct child *child = &cloning.child;
    snprintf(child->uid_map, sizeof child->uid_map, "%u %u 1", geteuid(), geteuid());
    snprintf(child->gid_map, sizeof child->gid_map, "%u %u 1", getegid(), getegid());
    snprintf(child->scratch_size, sizeof child->scratch_size, "%" PRIu64, plan->scratch_size);
    if (plan->shared)
        clone_within_shared(&cloning);
    else
        clone_child(&cloning);
    fd_close(&ends[1]);
    if (cloning.result < 0) {
        fd_close(&ends[0]);
        return explain_step(cloning.step, cloning.result, error);
    }
    *spawned = (struct spawned){cloning.pidfd, ends[0]};
    int r = plan->shared ? 0 : process_move_to_another_cpu(cloning.result);
    if (r < 0)
        return abandon(spawned, STEP_RUNNER, r, error);
    r = child->privileged && !plan->shared ? map_all_ids(spawned) : 0;
    return r < 0 ? abandon(spawned, STEP_IDENTITY, r, error) : 0;
}

int spawn_await(const struct spawned *spawned, int *fds, size_t count, unsigned *guarantees,
                struct error *error)
{
    struct pollfd answer = {.fd = spawned->control, .events = POLLIN};
    struct message message = {0};
    size_t received = count;
    int64_t deadline = clock_now() + SETUP_PATIENCE;
    int ready = TEMP_FAILURE_RETRY(poll(&answer, 1, clock_poll_timeout(deadline)));
    if (ready <= 0)
        return explain_step(STEP_RELEASE, ready < 0 ? -errno : -ETIMEDOUT, error);
    ssize_t got = fd_receive(spawned->control, &message, sizeof message, fds, &received);
    /* A child that exits with a message unread resets the connection. Its own report is still queued. */
    if (got == -ECONNRESET)
        got = fd_receive(spawned->control, &message, sizeof message, NULL, &received);
    if (got == sizeof message && message.kind == MESSAGE_READY && received == count) {
        *guarantees = message.guarantees;
        return 0;
    }
    while (received)
        fd_close(&fds[--received]);
    if (got == sizeof message && message.kind == MESSAGE_FAILED)
        return explain_failure(&message.failure, error);
    return explain_step(STEP_RELEASE, got < 0 ? (int)got : -ESRCH, error);
}

int spawn_end(struct spawned *spawned, struct error *error)
{
    fd_close(&spawned->control);
    if (spawned->pidfd < 0)
        return 0;
    AUTO_CLOSE int pidfd = fd_take(&spawned->pidfd);
    int signalled = pidfd_signal(pidfd, SIGKILL);
    int r = pidfd_reap(pidfd, clock_now() + DEATH_PATIENCE, NULL);
    if (r == 0)
        return 0;
    (void)error_set(error, ECHILD, "end the sandbox", "its death could not be confirmed (%s)",
                    strerror(signalled < 0 ? -signalled : -r));
    return error_remedy(error, "Look for a process that is stuck in the kernel, as on a dead network mount");
}
