/* Makes a template: see ../template.c. */
#include "sandbox/launcher/child/child.h"

#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mount.h"

#define OWN_NAMESPACE "/proc/self/ns/mnt"

/* The new namespace is less privileged than the host's, so nothing that is mounted here reaches the host. */
static int copy_host_mounts(struct child *child)
{
    (void)child;
    return checked(unshare(CLONE_NEWNS));
}

/* A mount can be copied only from within its own namespace, so this visits the earlier template. */
static int take_over_scratch(int earlier)
{
    AUTO_CLOSE int own = open(OWN_NAMESPACE, O_RDONLY | O_CLOEXEC);
    if (own < 0 || setns(earlier, CLONE_NEWNS) < 0)
        return -errno;
    AUTO_CLOSE int tree =
        open_tree(AT_FDCWD, SHARED_PLACE, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE);
    if (tree < 0 || setns(own, CLONE_NEWNS) < 0)
        return -errno;
    return checked(move_mount(tree, "", AT_FDCWD, SHARED_PLACE, MOVE_MOUNT_F_EMPTY_PATH));
}

static int mount_shared_scratch(struct child *child)
{
    AUTO_CLOSE int earlier = fd_take(&child->template);
    child->has_template = false;
    if (earlier >= 0)
        return take_over_scratch(earlier);
    AUTO_CLOSE int scratch = child_mount_scratch(child, SHARED_PLACE);
    return scratch < 0 ? scratch : 0;
}

static int hand_over(struct child *child)
{
    AUTO_CLOSE int namespace = open(OWN_NAMESPACE, O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int scratch = namespace < 0 ? -1 : open(SHARED_PLACE, O_PATH | O_CLOEXEC);
    return scratch < 0 ? -errno : child_send_ready(child, namespace, scratch);
}

void child_make_template(struct child *child)
{
    static const struct child_step steps[] = {
        {STEP_DESCRIPTORS, child_take_control},
        {STEP_NAMESPACES, copy_host_mounts},
        {STEP_ROOT, mount_shared_scratch},
        /* From here on, the working directory is the view's root. */
        {STEP_ROOT, child_make_root},
        {STEP_MOUNT, child_mount_part, GUARANTEE_MOUNT_NAMESPACE},
        {STEP_RELEASE, hand_over},
    };
    child_apply(child, steps, COUNT(steps));
    _exit(0);
}
