/* The files by which a linked worktree that a call added and its repository name each other. */
#pragma once

#include "base/buf.h"
#include "workspace/quarantine.h"

/* git writes their paths as it sees them, and under --mount-at the host has no such paths. This puts in the
 * host's, for each new worktree of the open git folder that the host knows as `path`. */
void git_worktrees_unalias(const struct quarantine *quarantine, int folder, const char *path);

struct git_worktree {
    char *tree;
    struct identity pointer; /* its ".git" */
};

/* Whether the work tree is writable, and wired up as git does it. Only then is `tree` set, to be freed.
 * `site` is the absolute path of "worktrees/NAME", and the next two are the files of those names there. */
bool git_worktree_find(const struct workspace *workspace, const char *site, const struct buf *gitdir,
                       const struct buf *commondir, struct git_worktree *found);
/* Lets it stay when the call's repositories are settled. */
void git_worktree_keep(struct quarantine *quarantine, const struct git_worktree *worktree);

/* Whether a symlink in a root now lies on the way from a ".git" file to its repository. */
bool git_pointer_is_diverted(const struct workspace *workspace, const char *entry);
