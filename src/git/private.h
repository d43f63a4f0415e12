/* The private git folder that a call with git:write works in. Its place in the state folder holds "mine",
 * which is mounted over the real one, and "base", which remembers how "mine" started. */
#pragma once

#include "model/view.h"
#include "workspace/cleanup.h"

/* Where, in a private folder, the real objects are shown. */
#define GIT_PRIVATE_BASE "stile-base"

/* Why a git folder has to stay read-only, or NULL. */
const char *git_private_obstacle(const struct workspace *workspace, const char *common);
/* For the git folder at position `unit` of CLEANUP_SYNC: its place, to be freed. */
char *git_private_place(const struct journal *journal, size_t unit);
/* Makes the mount points and adds the mounts. Returns a negative errno. */
MUST_CHECK int git_private_mount(const struct workspace *workspace, const struct cleanup *cleanup,
                                 size_t unit, const char *place, struct view *view);
/* Copies refs, index and the rest, as late as possible so that they are fresh. */
MUST_CHECK int git_private_fill(const struct workspace *workspace, const struct cleanup *cleanup, size_t unit,
                                const char *place);

/* The work tree of the linked worktree at `prefix` ("worktrees/NAME") in an open git folder, to be freed, if
 * the call may change it. Otherwise NULL. */
char *git_private_linked_tree(const struct cleanup *cleanup, const char *common, int folder,
                              const char *prefix);
