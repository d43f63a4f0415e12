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
