/* Notices when another tree takes the place of a root or of a folder in it: by a rename, a removal, a mount
 * or an unmount. inotify follows folders, not their names, and says nothing of these. */
#pragma once

#include "base/nofollow.h"
#include "base/strv.h"

struct root_watch {
    struct identity *identities; /* of each root at the last look; NULL before the first */
    int table;                   /* /proc/self/mountinfo, or negative */
    struct strv mounts;          /* those in or above a root, each as "id device source point" */
};

/* Adds the paths that were replaced since the last look. Returns whether anything may have been, which is
 * also so if the mount table cannot be read. The first look finds nothing. */
bool root_watch_look(struct root_watch *watch, const struct strv *roots, struct strv *replaced);
void root_watch_free(struct root_watch *watch);
