/* A sandbox's view, for the supervisor's own use. Paths are absolute and clean, and no function follows a
 * symlink in any part of one. Each returns a negative errno on failure. */
#pragma once

#include <stdbool.h>

#include "base/macros.h"

struct view_root {
    int fd;          /* of the mounts' root, or with a map of the host's */
    struct map *map; /* NULL if the view is made of mounts */
};

/* Only to read: in a map, the descriptor of a folder is the host's, and no mount keeps it from being written.
 */
MUST_CHECK int root_open(struct view_root root, const char *path, int flags);
/* A folder of scratch space. A map makes it on first use, and gives -EAGAIN until then. */
MUST_CHECK int root_open_scratch(struct view_root root, const char *path);
/* The folder in which a path may be made, replaced or removed, as far as the view is concerned. */
MUST_CHECK int root_open_to_change(struct view_root root, const char *path);
/* `fd` is what root_open gave for the path. */
bool root_is_read_only(struct view_root root, const char *path, int fd);
