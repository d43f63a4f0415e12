/* Running steps and reporting them, and the steps that a sandbox and a session's namespaces have in common.
 */
#include "sandbox/namespaces/child/child.h"

#include <fcntl.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"

void child_fail(struct child *child, enum step step, int code)
{
    struct message report = {MESSAGE_FAILED,
                             .failure = {step, -code, step == STEP_MOUNT ? child->mount : NULL}};
    _exit(fd_send(child->control, &report, sizeof report, NULL, 0) < 0 ? 126 : 125);
}

void child_apply(struct child *child, const struct child_step *steps, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        int r = steps[i].apply(child);
        if (r < 0)
            child_fail(child, steps[i].step, r);
        child->guarantees |= steps[i].guarantees;
    }
}

int child_receive(struct child *child, enum message_kind kind, struct message *message, int *fds,
                  size_t *count)
{
    ssize_t got = fd_receive(child->control, message, sizeof *message, fds, count);
    if (got < 0)
        return (int)got;
    return got == sizeof *message && message->kind == kind ? 0 : -EPIPE;
}

/* Leaves the control socket as descriptor 3, and also in 0 to 2, so that nothing opened later lands there. */
int child_isolate_descriptors(struct child *child)
{
    for (int fd = 0; fd <= 3; fd++)
        if (fd != child->control && dup3(child->control, fd, O_CLOEXEC) < 0)
            return -errno;
    child->control = 3;
    return checked(close_range(4, ~0U, 0));
}

int child_map_identity(struct child *child)
{
    if (child->plan->shared)
        return 0;
    if (child->privileged) {
        struct message mapped;
        return child_receive(child, MESSAGE_MAPPED, &mapped, NULL, &(size_t){0});
    }
    int r = file_poke(AT_FDCWD, "/proc/self/setgroups", "deny");
    if (r == 0)
        r = file_poke(AT_FDCWD, "/proc/self/uid_map", child->uid_map);
    return r < 0 ? r : file_poke(AT_FDCWD, "/proc/self/gid_map", child->gid_map);
}

/* Few namespaces are among the flags of clone: they are slow to make, and the supervisor has work meanwhile.
 */
int child_make_namespaces(struct child *child)
{
    (void)child;
    return checked(unshare(CLONE_NEWNS | CLONE_NEWIPC | CLONE_NEWUTS));
}

static bool has_own_network(const struct child *child)
{
    return !child->plan->shared || child->plan->own_network;
}

int child_make_network(struct child *child)
{
    if (has_own_network(child) && unshare(CLONE_NEWNET) < 0)
        return -errno;
    child->network = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
    return checked(child->network);
}

int child_raise_loopback(struct child *child)
{
    if (!has_own_network(child))
        return 0;
    struct ifreq request = {.ifr_name = "lo", .ifr_flags = IFF_UP | IFF_LOOPBACK | IFF_RUNNING};
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    return checked(fd < 0 ? fd : ioctl(fd, SIOCSIFFLAGS, &request));
}
