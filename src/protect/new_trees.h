/* Work trees that a call made. No mount covered anything in them, yet the host's git will run hooks there. */
#pragma once

#include "protect/held.h"
#include "workspace/cleanup.h"
#include "workspace/quarantine.h"

/* How many unchanged folders are searched for new repositories after a call with git:write. */
#define NEW_TREE_SEARCH_FOLDERS 2000
#define NEW_TREE_SEARCH_ENTRIES 100000
/* And after one that may only add to history. */
#define NEW_TREE_GLANCE_FOLDERS 100

#define JJ_TARGET ".jj/repo/store/git_target"

struct found_trees {
    struct strv repositories; /* each ".git" that was made since the call began */
    struct strv earlier;      /* worktrees that earlier calls made, which this one may have moved */
    struct strv heads;        /* the "HEAD" of each folder that has changed since */
};

void found_trees_free(struct found_trees *found);

/* For a call that no index of the tree follows. It follows the folders that changed, from the top of each
 * writable place down, and adds to the lists. */
void new_trees_find(const struct quarantine *quarantine, const struct cleanup *cleanup,
                    struct found_trees *found);

/* Moves to the quarantine what would have been protected in this work tree, had it been there before the
 * call. A copy of a root's protected file at the same relative path stays. */
void new_trees_clean(struct quarantine *quarantine, const struct cleanup *cleanup, const char *tree);
/* Whether a path in a work tree that a call made is such a copy. */
bool new_trees_is_checked_out_copy(const struct workspace *workspace, const char *path);
/* Whether the file only tells jj to use the ".git" of the root that it is in. */
bool new_trees_is_plain_jj_target(const struct workspace *workspace, const char *path);
/* Whether this version would make it one. */
bool new_trees_is_copy_of_original(const struct workspace *workspace, const char *path,
                                   const struct held_version *version);
