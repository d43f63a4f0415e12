/* Cgroup v1: each controller has a hierarchy, and a populated cgroup may have children, so they go directly
 * beneath this process's own. */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "cgroup/parent.h"

static int add_hierarchy(const struct mounted_hierarchy *mounted, enum controller controller, unsigned wanted,
                         struct cgroup_parent *cgroup_parent, struct error *error)
{
    const char *name = controller_name(controller);
    AUTO_FREE char *folder = NULL;
    AUTO_CLOSE int dir = hierarchy_open(mounted, &folder);
    if (dir < 0) {
        AUTO_FREE char *flags = cgroup_parent_flags_without(CONTROLLER_BIT(controller));
        (void)error_from(error, dir, "find cgroup", "the %s controller of cgroup v1 is not mounted here",
                         name);
        return error_remedy(error, "Mount it at " CGROUP_MOUNT "/%s, or do without its limit (%s)", name,
                            flags);
    }
    if (faccessat(dir, ".", W_OK, AT_EACCESS) < 0) {
        int code = errno;
        (void)error_system(error, "find cgroup", "cannot make cgroups in %s", folder);
        return code == EROFS
                   ? error_remedy(error, "Mount " CGROUP_MOUNT " writable")
                   : error_remedy(error, "This host has cgroup v1, which systemd does not delegate. Boot "
                                         "with systemd.unified_cgroup_hierarchy=1, or have root start "
                                         "you in memory, pids and cpu cgroups that you own");
    }
    cgroup_parent_add(cgroup_parent, fd_take(&dir), folder, controllers_parse(mounted->names) & wanted);
    return 0;
}

int v1_open(const struct membership *membership, const struct cgroup_parent_request *request,
            struct cgroup_parent *cgroup_parent, struct error *error)
{
    cgroup_parent->backend = BACKEND_V1;
    for (enum controller each = 0; each < CONTROLLER_COUNT; each++) {
        if (!(request->wanted & ~cgroup_parent->controllers & CONTROLLER_BIT(each)))
            continue;
        struct error missing = {0};
        int r = add_hierarchy(&membership->v1[each], each, request->wanted, cgroup_parent, &missing);
        if (r < 0 && (request->required & CONTROLLER_BIT(each))) {
            *error = missing;
            return r;
        }
    }
    return 0;
}
