/* Whether a version of a file comes from the user's own history, rather than from a call. Any failure means
 * that it does not. Both functions run git in sandboxes. */
#pragma once

#include "base/buf.h"
#include "workspace/workspace.h"

/* The most commits that are looked at, besides the tips. */
#define GIT_WALK_LIMIT "50000"

struct git_tracked {
    const struct workspace *workspace;
    const char *common, *own; /* real git folders: the repository's, and the one with the work tree's HEAD */
    const char *path;         /* relative to the work tree */
};

/* Whether it stands at that path in the history of a local branch, and did so before any call brought it.
 * `mode` is as git stores it. */
bool git_version_is_own(const struct git_tracked *file, unsigned mode, const struct buf *content);
/* Whether HEAD lacks the path, and does so because the user's own commits do. */
bool git_absence_is_own(const struct git_tracked *file);
