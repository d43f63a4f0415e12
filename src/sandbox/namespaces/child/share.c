#include "sandbox/namespaces/child/child.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/fd.h"

/* Mounts in a new user namespace are already slaves of the host's: nothing made here reaches the host, and
 * what the host mounts later still arrives. */
static int mount_shared_scratch(struct child *child)
{
    child->stage = child_mount_scratch(child, SHARED_PLACE);
    return child->stage < 0 ? child->stage : 0;
}

static int hand_over(struct child *child)
{
    int fds[] = {open("/proc/self/ns/user", O_RDONLY | O_CLOEXEC),
                 open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC), child->network, child->stage};
    struct message ready = {.kind = MESSAGE_READY};
    return fd_send(child->control, &ready, sizeof ready, fds, COUNT(fds));
}

void child_share(struct child *child)
{
    static const struct child_step steps[] = {
        {STEP_DESCRIPTORS, child_isolate_descriptors},
        {STEP_NETWORK, child_make_network},
        {STEP_IDENTITY, child_map_identity},
        {STEP_LOOPBACK, child_raise_loopback},
        {STEP_ROOT, mount_shared_scratch},
        {STEP_RELEASE, hand_over},
    };
    child_apply(child, steps, COUNT(steps));
    _exit(0);
}
