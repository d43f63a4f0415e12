/* A new submodule's git folder is a whole repository that the call made. It is copied to where no call can
 * write, made harmless there, and only then given its name. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/path.h"
#include "git/adopt.h"
#include "git/private.h"
#include "git/sync_state.h"

static int add_module(struct git_sync *sync, const char *path)
{
    struct identity source;
    int r = identity_read(sync->private, path, &source);
    AUTO_FREE char *id = identity_text(&source), *draft = xformat(GIT_DRAFT_PREFIX "%s", id);
    AUTO_FREE char *at = path_join(sync->common, draft), *folder = path_join(sync->common, path);
    if (r == 0 && (r = tree_remove(sync->real, draft)) == 0)
        r = nofollow_copy_tree(sync->private, path, sync->real, draft, &sync->locks.owner);
    if (r == 0 && !git_adopt_module(sync->quarantine, sync->cleanup, folder, at)) {
        sync_drop(sync, NULL, path);
        strv_add(&sync->unlanded_modules, path);
    } else if (r == 0) {
        AUTO_CLOSE int parent = nofollow_open_parent(sync->real, path, &sync->locks.owner);
        r = parent < 0 ? parent : renameat(sync->real, draft, parent, path_name(path)) < 0 ? -errno : 0;
    }
    (void)!tree_remove(sync->real, draft);
    return r < 0 ? error_from(&sync->error, r, "", "cannot add %s", path) : 0;
}

/* Whether there is anything but the places where the real submodules are mounted. */
static bool has_leftovers(const struct git_sync *sync, const char *site)
{
    AUTO_LISTING struct listing listing = {0};
    AUTO_FREE char *path = path_join(site, "modules");
    bool any =
        listing_add(&listing, sync->private, path, true) < 0 || listing.files.count || listing.others.count;
    STRV_FOREACH (folder, &listing.folders)
        any |= faccessat(sync->real, folder, F_OK, AT_SYMLINK_NOFOLLOW) < 0;
    return any;
}

/* Differs after a commit, a fetch or a checkout in the call's version of a submodule. To be freed. */
static char *describe_history(const struct git_sync *sync, const char *path)
{
    static const char *const parts[] = {"objects", "refs", "reftable", "logs"};
    AUTO_LISTING struct listing listing = {0};
    long long size = 0;
    for (size_t i = 0; i < COUNT(parts); i++) {
        AUTO_FREE char *part = path_join(path, parts[i]);
        (void)!listing_add(&listing, sync->private, part, true);
    }
    STRV_FOREACH (file, &listing.files) {
        struct stat status;
        size += fstatat(sync->private, file, &status, AT_SYMLINK_NOFOLLOW) == 0 ? status.st_size : 0;
    }
    return xformat("%s %zu %lld", path, listing.files.count, size);
}

static int add_modules(struct git_sync *sync, const char *site)
{
    AUTO_STRV struct strv modules = {0};
    if (!has_leftovers(sync, site))
        return 0;
    if (sync->moment == GIT_DURING)
        return sync_hold(sync);
    /* Later calls get a private folder of the submodule's own. */
    sync->spoilt = true;
    git_private_list_modules(sync->private, site, &modules);
    STRV_FOREACH (path, &modules) {
        AUTO_FREE char *history = describe_history(sync, path);
        int r = 0;
        if (table_get(&sync->memory->transferred, history))
            continue;
        if (faccessat(sync->real, path, F_OK, AT_SYMLINK_NOFOLLOW) < 0) {
            r = add_module(sync, path);
        } else if (sync->moment != GIT_RECOVERY) {
            sync_refuse(sync_add(sync, path, GIT_STATE),
                        "%s came to exist on the host while the call was still working in its own version",
                        path);
            strv_add(&sync->unlanded_modules, path);
        }
        if (r < 0)
            return r;
        char *crossed = TAKE(history);
        table_put(&sync->memory->transferred, crossed, crossed);
    }
    return 0;
}

int sync_modules(struct git_sync *sync)
{
    int r = add_modules(sync, "");
    AUTO_DIR DIR *linked = folder_open(sync->base, "worktrees");
    for (const struct dirent *entry; r == 0 && linked && (entry = folder_next(linked));) {
        AUTO_FREE char *site = path_join("worktrees", entry->d_name);
        r = add_modules(sync, site);
    }
    return r;
}
