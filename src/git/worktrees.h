/* The files by which a linked worktree that a call added and its repository name each other. */
#pragma once

#include "base/buf.h"
#include "workspace/quarantine.h"

/* git writes their paths as it sees them, and under --mount-at the host has no such paths. This puts in the
 * host's, for each worktree of an open git folder. */
void git_worktrees_unalias(const struct workspace *workspace, int folder);

/* Lets a work tree stay if it is writable and wired up as git does it, and returns it, to be freed; or NULL.
 * `site` is the absolute path of "worktrees/NAME", and the other two are the files of those names there. */
char *git_worktree_keep(struct quarantine *quarantine, const char *site, const struct buf *gitdir,
                        const struct buf *commondir);
