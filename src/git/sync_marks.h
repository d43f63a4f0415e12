/* What sync_unseen.c, which puts the marks on, shares with sync_unmark.c. */
#pragma once

#include "git/sync_state.h"

enum mark_state {
    UNTRACKED = '-',
    MARKED = '+',
    UNMARKABLE = '!', /* the index is split or sparse, and the plumbing cannot mark it */
    LEAVING = '~',    /* the private folder may still have marks for it */
};

#define PATTERNS "info/sparse-checkout"
#define EXCLUDE "info/exclude"
#define BEGIN "\n\n# From here on, stile keeps git away from files that calls cannot see.\n"
#define END "# Up to here.\n"

/* What an index has at or beneath some paths. */
struct index_survey {
    struct strv paths;
    struct strv tracked;      /* those of `paths` that have entries */
    struct buf unmarked;      /* the merged entries there without skip-worktree, each ended by a NUL */
    struct git_table skipped; /* the entries with it, wherever they are */
    bool has_folders;
};

void index_survey_free(struct index_survey *survey);
/* Of one of the host's files: 1, or 0 if the index is split or malformed, or a negative errno. */
MUST_CHECK int sync_survey_host(struct git_sync *sync, const char *site, const char *name,
                                struct index_survey *survey);
/* Adds the paths that have this state. A NULL site stands for all. */
void sync_list_in_state(const struct git_sync *sync, const char *site, enum mark_state state,
                        struct strv *paths);
