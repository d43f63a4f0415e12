/* Adds one mount to a sandbox whose command is running. It is in no sandbox's pid namespace, so none can see
 * it. */
#include "sandbox/launcher/child/child.h"

#include <unistd.h>

static int answer(struct child *child)
{
    return child_send_ready(child, child->template, child->template);
}

void child_make_cover(struct child *child)
{
    static const struct child_step steps[] = {
        {STEP_DESCRIPTORS, child_take_control},
        {STEP_MOUNT, child_mount_in_sandbox},
        {STEP_RELEASE, answer},
    };
    child_apply(child, steps, COUNT(steps));
    _exit(0);
}
