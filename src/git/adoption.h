/* What adopt.c and adopt_folder.c share. */
#pragma once

#include "git/adopt.h"
#include "git/settings.h"
#include "git/worktrees.h"

struct adoption {
    struct quarantine *quarantine;
    const struct cleanup *cleanup;
    const char *folder, *tree;
    const char *at; /* where it is meanwhile */
    int fd, depth;
    struct owner owner;
    struct git_format format;
    struct strv modules; /* the folders inside this one that were adopted in their own right */
    struct git_worktree *worktrees;
    size_t worktree_count;
    const char *site; /* in place of `folder`, while a worktree's files are cleaned */
    struct strv removed;
    char *place; /* where that went, under the same names */
};

/* adopt_folder.c. Returns whether the git folder, which is at `at` meanwhile, may stay. */
bool adopt_folder(struct quarantine *quarantine, const struct cleanup *cleanup, const char *folder,
                  const char *at, const char *tree, int depth);
/* adopt.c. For a folder that an index links to. `outer` is the adoption that met it, or NULL. */
bool adopt_link(struct quarantine *quarantine, const struct cleanup *cleanup, const char *tree,
                struct adoption *outer);
