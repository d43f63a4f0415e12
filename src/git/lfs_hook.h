/* Git LFS uploads its objects from a pre-push hook, which it installs by itself and without a word if it
 * cannot. Hooks are read-only in a call, so a call is shown a copy of them that has this one too. */
#pragma once

#include "base/nofollow.h"
#include "model/view.h"

struct git_lfs_hook {
    bool is_missing;     /* git-lfs is installed, and the repository has no pre-push */
    struct strv folders; /* among the hooks */
};

/* Looks at an open git folder. Adds to `key` all that the copy depends on. */
void git_lfs_hook_read(int real, struct git_lfs_hook *hook, struct buf *key);
/* Makes the copy in an open place. Returns a negative errno. */
MUST_CHECK int git_lfs_hook_make(const char *common, bool has_lfs, int place, const struct owner *owner);
void git_lfs_hook_mount(const struct git_lfs_hook *hook, const char *common, const char *place,
                        struct view *view);
