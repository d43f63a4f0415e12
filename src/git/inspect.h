/* Looks at a repository that may be the user's own, and changes nothing in it. `entry` is its ".git". */
#pragma once

#include "workspace/workspace.h"

/* Times are the file system's nanoseconds. */
bool git_was_made_since(const char *entry, int64_t since);
/* Whether its settings or hooks, or those of its worktrees and submodules, may have been written then or
 * later. */
bool git_settings_changed_since(const char *entry, int64_t since);

/* Whether a file of settings names a program, or lets git find one. True if it cannot be read. */
bool git_settings_may_run_code(int folder, const char *name);

/* What in it, or in a repository that it links to, could make the host's `git status` run code: a path or a
 * setting's name, to be freed. NULL if there is nothing. */
char *git_find_hazard(const struct workspace *workspace, const char *entry);

/* A work tree, its own git folder, and the one that its repository's work trees share. */
struct git_checkout {
    char *tree, *own, *common;
};

/* The nearest work tree that is or holds the folder. The git folder of a worktree that a running call has
 * added is not on the host yet, so its repository is told from its path. */
bool git_checkout_find(const char *folder, struct git_checkout *checkout);
void git_checkout_free(struct git_checkout *checkout);
