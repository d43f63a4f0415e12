/* What checkpoints keep no copy of. The index still lists it, so that changes to it are reported. */
#pragma once

#include <stdbool.h>

#include "base/strv.h"

/* Larger files are left out. */
#define KEPT_FILE_MAX (32 * MIB)

/* Whether the folder `name` in `parent` holds dependencies or build output. */
bool folder_is_left_out(int parent, const char *name);
/* Whether the path is in a cache that its tool checks against the sources, so that a stale one does no harm.
 */
bool path_is_cached(const char *path);

/* The folders that are left out because the tree exceeds the budget. A zeroed one is empty. */
struct omissions {
    struct strv folders;
    struct strv spared; /* paths in them that git does not ignore, and that are copied */
};

bool omissions_cover(const struct omissions *omissions, const char *path);
void omissions_free(struct omissions *omissions);
