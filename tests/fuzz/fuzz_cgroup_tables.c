/* The input serves as /proc/self/cgroup, as the mount table and as a control file. */
#include "base/alloc.h"
#include "cgroup/locate.h"
#include "fuzz.h"

static void find(const struct mounted_hierarchy *hierarchy, const char *mounts)
{
    AUTO_FREE char *folder = hierarchy->path ? hierarchy_find(hierarchy, mounts) : NULL;
    if (folder && folder[0] != '/')
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = xstrndup((const char *)data, size);
    AUTO_MEMBERSHIP struct membership membership = {0};
    membership_parse(text, &membership);
    for (enum controller each = 0; each < CONTROLLER_COUNT; each++)
        find(&membership.v1[each], text);
    find(&membership.v2, text);
    if (control_field(text, "oom_kill") < -1 || control_field(text, NULL) < -1)
        abort();
    return 0;
}
