/* Git LFS files its objects under their SHA-256 hash, and trusts that name as git does. */
#pragma once

#include "base/nofollow.h"

/* `path` is "lfs/objects/ab/cd/abcd..." in the open git folder. False if it holds other bytes than its name
 * says, or cannot be read. */
bool git_lfs_is_genuine(int folder, const char *path);
/* Copies a genuine object that the real folder lacks, and syncs it to disk. Returns a negative errno. */
MUST_CHECK int git_lfs_store(int from, int real, const char *path, const struct owner *owner);
