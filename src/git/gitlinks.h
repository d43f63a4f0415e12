/* The host's `git status` enters each repository that the index links to, whether or not .gitmodules declares
 * it. */
#pragma once

#include "workspace/workspace.h"

/* Adds the relative paths that the index in a git folder links to. The answer is kept in the
 * state folder until that index changes. Returns a negative errno: -E2BIG if there are too many. */
MUST_CHECK int git_gitlinks_list(const struct workspace *workspace, const char *folder, size_t hash_size,
                                 struct strv *paths);
