/* Git LFS files its objects under their SHA-256 hash, and trusts that name as git does. */
#pragma once

#include "base/nofollow.h"

/* `path` is "lfs/objects/ab/cd/abcd..." in the open git folder. False if it holds other bytes than its name
 * says, or cannot be read. */
bool git_lfs_is_genuine(int folder, const char *path);
/* Copies a genuine object that the real folder lacks, and syncs it to disk. Returns a negative errno. */
MUST_CHECK int git_lfs_store(int from, int real, const char *path, const struct owner *owner);
/* git-lfs uploads only from its own folder. So this gives a private one a link to each object of the real one
 * at `common`. A push fails by itself if one that it needs is missing. */
void git_lfs_lend(const char *common, int private, const struct owner *owner);
/* Whether the path in a private folder is such a link. */
bool git_lfs_is_lent(const char *common, int private, const char *path);
/* Whether the open git folder has any object, and whether its pre-push hook mentions LFS. */
bool git_lfs_has_objects(int folder);
bool git_lfs_has_hook(int folder);

/* Unconfined, git-lfs would have installed its hook by itself. */
#define GIT_LFS_HOOK_NOTE                                                                                 \
    "%s has Git LFS files now, and LFS cannot install its hook from a call. Run `git lfs install` there " \
    "outside stile, or a push may leave them out."
