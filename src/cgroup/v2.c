/* Cgroup v2. A cgroup that holds processes cannot give controllers to children, so stile needs one that is
 * its own to arrange: it moves into a leaf there, and makes the limited cgroups beside that leaf.
 *
 *     DELEGATED/stile-supervisor/     stile, its helpers and each sandbox's init; no limits
 *     DELEGATED/stile-0123.../        the limits; in a session, with a child for each call
 *
 * In order of preference, DELEGATED is: the parent of a leaf that stile is in already; the cgroup that stile
 * is in, if it was delegated and holds nobody else; a new scope from systemd. No other process is ever moved.
 */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "cgroup/parent.h"
#include "cgroup/scope.h"

#define LEAF "stile-supervisor"
#define STEP "find cgroup"

static unsigned read_controllers(int dir, const char *file)
{
    struct control_text content;
    control_read(dir, file, &content);
    return controllers_parse(content.text);
}

static bool holds_only_this_process(int dir, const char *file)
{
    struct control_text members;
    char self[16];
    snprintf(self, sizeof self, "%d\n", getpid());
    return control_read(dir, file, &members) == 0 && text_equal(members.text, self);
}

static bool is_writable(int dir)
{
    return faccessat(dir, ".", W_OK, AT_EACCESS) == 0;
}

/* Being writable is not enough under systemd: a user owns every unit of their manager, which would undo the
 * controllers at its next reload, and stop the unit at the first out-of-memory kill. */
static bool was_delegated(int dir)
{
    char mark;
    struct stat own, parent;
    return fgetxattr(dir, "user.delegate", &mark, 1) == 1 ||
           fgetxattr(dir, "trusted.delegate", &mark, 1) == 1 ||
           (fstat(dir, &own) == 0 && fstatat(dir, "..", &parent, 0) == 0 && own.st_uid != parent.st_uid);
}

static int not_delegated(const char *folder, unsigned missing, struct error *error)
{
    AUTO_FREE char *flags = cgroup_parent_flags_without(missing);
    (void)error_set(error, EOPNOTSUPP, STEP, "a controller is not delegated to %s: %s", folder,
                    controllers_format(missing, "").text);
    if (!systemd_is_running())
        return error_remedy(error, "Write \"%s\" to cgroup.subtree_control above it, or do without (%s)",
                            controllers_format(missing, "+").text, flags);
    return error_remedy(
        error,
        "As root, `systemctl edit user@.service` (or the unit that starts stile), set "
        "Delegate=cpu memory pids under [Service] and log in again; check that the kernel has no "
        "cgroup_disable option; or do without (%s)",
        flags);
}

/* Takes `*dir`, which holds no process, as the parent cgroup. */
static int settle(int *dir, const char *folder, const struct cgroup_parent_request *request,
                  struct cgroup_parent *cgroup_parent, struct error *error)
{
    unsigned usable = read_controllers(*dir, "cgroup.controllers") & request->wanted;
    cgroup_parent_add(cgroup_parent, fd_take(dir), folder, usable);
    if (request->required & ~usable)
        return not_delegated(folder, request->required & ~usable, error);
    int r = file_poke(cgroup_parent->hierarchies[0].dir, "cgroup.subtree_control",
                      controllers_format(usable, "+").text);
    if (r < 0) {
        (void)error_from(error, r, STEP, "cannot enable controllers in %s", folder);
        return error_remedy(
            error, "Give this user its cgroup.subtree_control, and keep every process in %s/" LEAF, folder);
    }
    return 0;
}

static int enter_leaf(int dir, const char *folder, struct error *error)
{
    int r =
        mkdirat(dir, LEAF, 0755) < 0 && errno != EEXIST ? -errno : file_poke(dir, LEAF "/cgroup.procs", "0");
    if (r == 0)
        return 0;
    unlinkat(dir, LEAF, AT_REMOVEDIR);
    (void)error_from(error, r, STEP, "cannot move into %s/" LEAF, folder);
    return error_remedy(error, "Give this user that cgroup and its cgroup.procs");
}

void v2_leave_leaf(const struct hierarchy *hierarchy)
{
    /* Disabling a controller would lift the limits of any other tree that has come to live here. */
    struct stat status;
    if (!holds_only_this_process(hierarchy->dir, LEAF "/cgroup.procs") ||
        fstat(hierarchy->dir, &status) < 0 || status.st_nlink != 3)
        return;
    if (file_poke(hierarchy->dir, "cgroup.subtree_control",
                  controllers_format(hierarchy->controllers, "-").text) == 0 &&
        file_poke(hierarchy->dir, "cgroup.procs", "0") == 0)
        unlinkat(hierarchy->dir, LEAF, AT_REMOVEDIR);
}

static int open_own(const struct membership *membership, char **folder, struct error *error)
{
    int dir = hierarchy_open(&membership->v2, folder);
    if (dir >= 0)
        return dir;
    (void)error_from(error, dir, STEP, "no mounted cgroup file system shows this process's cgroup");
    return error_remedy(error, "Mount cgroup2 at " CGROUP_MOUNT);
}

static int use_scope(const struct cgroup_parent_request *request, struct cgroup_parent *cgroup_parent,
                     struct error *error)
{
    AUTO_MEMBERSHIP struct membership moved = {0};
    int r = membership_read(&moved, error);
    if (r < 0)
        return r;
    AUTO_FREE char *folder = NULL;
    AUTO_CLOSE int dir = open_own(&moved, &folder, error);
    if (dir < 0)
        return dir;
    if (!text_after(path_name(folder), "stile-")) {
        (void)error_set(error, EPERM, STEP, "systemd started the scope, but left stile in %s", folder);
        return error_remedy(error, "Run stile in systemd's pid namespace, or as a service with Delegate=yes");
    }
    /* systemd removes the scope and its leaf once this process has ended, however it ends. */
    cgroup_parent->backend = BACKEND_SCOPE;
    r = enter_leaf(dir, folder, error);
    return r < 0 ? r : settle(&dir, folder, request, cgroup_parent, error);
}

static int use_parent(int leaf, const char *folder, const struct cgroup_parent_request *request,
                      struct cgroup_parent *cgroup_parent, struct error *error)
{
    AUTO_FREE char *parent = path_parent(folder);
    AUTO_CLOSE int dir = openat(leaf, "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (dir < 0)
        return error_system(error, STEP, "cannot open %s", parent);
    return settle(&dir, parent, request, cgroup_parent, error);
}

/* The machine's root cgroup may have both processes and children. Its controllers are the host's to choose.
 */
static int use_root(int *dir, const char *folder, const struct cgroup_parent_request *request,
                    struct cgroup_parent *cgroup_parent, struct error *error)
{
    unsigned usable = read_controllers(*dir, "cgroup.subtree_control") & request->wanted;
    if (request->required & ~usable)
        return not_delegated("the children of the root cgroup", request->required & ~usable, error);
    cgroup_parent_add(cgroup_parent, fd_take(dir), folder, usable);
    return 0;
}

static int no_systemd(const char *folder, bool writable, struct error *error)
{
    (void)error_set(error, writable ? EBUSY : EACCES, STEP,
                    "there is no systemd to ask for a scope, and the cgroup %s %s", folder,
                    writable ? "holds other processes" : "is not writable");
    return error_remedy(error,
                        "Start stile alone in a cgroup that this user owns, or keep every process of that "
                        "cgroup in a child named " LEAF);
}

int v2_open(const struct membership *membership, const struct cgroup_parent_request *request,
            struct cgroup_parent *cgroup_parent, struct error *error)
{
    AUTO_FREE char *folder = NULL;
    AUTO_CLOSE int dir = open_own(membership, &folder, error);
    if (dir < 0)
        return dir;
    cgroup_parent->backend = BACKEND_DELEGATED;
    if (text_equal(path_name(folder), LEAF))
        return use_parent(dir, folder, request, cgroup_parent, error);
    bool systemd = systemd_is_running(), writable = is_writable(dir);
    bool alone = writable && holds_only_this_process(dir, "cgroup.procs");
    if (systemd && !(alone && was_delegated(dir))) {
        int r =
            scope_enter(alone ? path_name(folder) : NULL, request->writable, request->while_waiting, error);
        if (r != SCOPE_NOT_NEEDED)
            return r < 0 ? r : use_scope(request, cgroup_parent, error);
    }
    if (alone) {
        int r = enter_leaf(dir, folder, error);
        cgroup_parent->in_leaf = r == 0;
        return r < 0 ? r : settle(&dir, folder, request, cgroup_parent, error);
    }
    if (writable && faccessat(dir, "cgroup.type", F_OK, 0) < 0)
        return use_root(&dir, folder, request, cgroup_parent, error);
    return no_systemd(folder, writable, error);
}
