/* A disposable HOME without an overlay: the private one shows through a scratch folder, and a file is copied
 * into that before it is changed. */
#include "sandbox/landlock/tree.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/nofollow.h"
#include "base/path.h"
#include "base/resolve.h"

/* Nothing can end a copy that has begun. */
#define COPIED_MAX (64 << 20)

void tree_spread(struct map *map, const char *path, const struct map_entry *lower)
{
    AUTO_CLOSE int fd = fd_open(lower->dir, lower->inner, O_PATH | O_DIRECTORY, 0, RESOLVE_NO_SYMLINKS);
    AUTO_DIR DIR *folder = fd < 0 ? NULL : folder_open(fd, ".");
    for (const struct dirent *found; folder && (found = folder_next(folder));) {
        struct map_entry inside = {MAP_HOST,
                                   path_join(path, found->d_name),
                                   path_join(lower->real, found->d_name),
                                   .dir = lower->dir,
                                   .inner = path_join(lower->inner, found->d_name),
                                   .is_lower = true,
                                   .is_runnable = true};
        struct map_node *node = tree_reach(map, inside.path);
        struct map_node before = *node;
        const struct map_entry *added = tree_put(map, inside);
        if (before.entry || node->child) {
            node->entry = before.entry;
            node->is_made = before.is_made;
        }
        if (!before.entry && node->child)
            tree_spread(map, added->path, added);
    }
    map->has_lower = true;
}

static int copy_file(const struct map_entry *lower, const struct stat *status, const struct map_spot *upper)
{
    AUTO_FREE char *name = NULL, *target = resolve_read_link(lower->dir, lower->inner);
    AUTO_CLOSE int folder = map_open_parent(upper, O_PATH, &name);
    if (folder < 0 || (unlinkat(folder, name, 0) < 0 && errno != ENOENT))
        return folder < 0 ? folder : -errno;
    if (!S_ISREG(status->st_mode))
        return target && symlinkat(target, folder, name) < 0 ? -errno : 0;
    AUTO_CLOSE int from = nofollow_open(lower->dir, lower->inner, NULL);
    AUTO_CLOSE int to =
        from < 0 ? from
                 : fd_open(folder, name, O_WRONLY | O_CREAT | O_EXCL, status->st_mode & ACCESSPERMS, 0);
    return to < 0 ? to : status->st_size ? nofollow_copy_content(from, status, to) : 0;
}

/* A folder becomes one of the upper's, and what it holds stays below. */
static int copy_up(struct map *map, const struct map_entry *lower, bool keeps_content)
{
    struct stat status;
    struct map_spot upper;
    AUTO_FREE char *above = path_parent(lower->path);
    struct map_node *node = tree_reach(map, lower->path);
    int r = fstatat(lower->dir, lower->inner, &status, AT_SYMLINK_NOFOLLOW) < 0
                ? -errno
                : tree_find(map, above, &upper);
    if (r < 0 || (keeps_content && status.st_size > COPIED_MAX))
        return r < 0 ? r : -EFBIG;
    status.st_size = keeps_content ? status.st_size : 0;
    node->entry = NULL;
    node->is_listed |= !S_ISDIR(status.st_mode);
    if (S_ISDIR(status.st_mode))
        tree_spread(map, lower->path, lower);
    r = tree_find(map, lower->path, &upper);
    AUTO_CLOSE int folder = r == 0 && S_ISDIR(status.st_mode) ? map_open(&upper, O_PATH) : -1;
    if (folder >= 0)
        r = nofollow_set_mode(folder, (status.st_mode & ACCESSPERMS) | S_IRWXU);
    return r < 0 || S_ISDIR(status.st_mode) ? r : copy_file(lower, &status, &upper);
}

int map_copy_up(struct map *map, const char *path, bool keeps_content)
{
    struct map_spot spot;
    int r = 0;
    if (!map->has_lower)
        return 0;
    pthread_mutex_lock(&map->lock);
    while (r == 0 && (r = tree_find(map, path, &spot)) == 0 && spot.entry->is_lower)
        r = copy_up(map, spot.entry, keeps_content);
    pthread_mutex_unlock(&map->lock);
    return r;
}
