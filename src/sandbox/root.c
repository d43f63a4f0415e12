#include "sandbox/root.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/statvfs.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/path.h"
#include "sandbox/landlock/map.h"

static int open_in_map(struct map *map, const char *path, int flags)
{
    struct map_spot spot;
    int r = map_find(map, path, &spot);
    /* Its entries may be listed through any descriptor. */
    if (r == 0 && flags & O_DIRECTORY)
        map_fill(map, &spot);
    return r < 0 ? r : map_open(&spot, flags);
}

int root_open(struct view_root root, const char *path, int flags)
{
    if (!root.map)
        return fd_open(root.fd, path, flags, 0, RESOLVE_IN_ROOT | RESOLVE_NO_SYMLINKS);
    AUTO_FREE char *clean = path_clean("/", path);
    for (;;) {
        unsigned moves = map_follow_hidden(root.map);
        AUTO_CLOSE int fd = open_in_map(root.map, clean, flags);
        if (fd < 0 || map_follow_hidden(root.map) == moves)
            return fd_take(&fd);
    }
}

int root_open_scratch(struct view_root root, const char *path)
{
    return root.map && !map_is_made(root.map, path) ? -EAGAIN : root_open(root, path, O_PATH | O_DIRECTORY);
}

int root_open_to_change(struct view_root root, const char *path)
{
    struct map_spot spot;
    AUTO_FREE char *parent = path_parent(path);
    AUTO_CLOSE int folder = root_open(root, parent, O_PATH | O_DIRECTORY);
    int r = folder < 0 ? folder : root.map ? map_find(root.map, path, &spot) : 0;
    if (r == 0 && root.map)
        r = !spot.entry->is_writable ? -EROFS : spot.is_entry || spot.holds_entries ? -EBUSY : 0;
    return r < 0 ? r : fd_take(&folder);
}

bool root_is_read_only(struct view_root root, const char *path, int fd)
{
    struct statvfs about;
    struct map_spot spot;
    return root.map
               ? map_find(root.map, path, &spot) < 0 || (!spot.entry->is_writable && !spot.entry->is_lower)
               : fstatvfs(fd, &about) == 0 && about.f_flag & ST_RDONLY;
}
