/* Which of a call's git settings may reach the host. */
#pragma once

#include "git/config.h"
#include "workspace/workspace.h"

/* Whether a tool writes it unasked, and finds it out again if it is gone. It is dropped without a note. */
bool git_setting_is_cache(const char *name);

struct git_settings_scope {
    const struct workspace *workspace;
    const char *tree; /* the work tree */
    /* For a repository that a call made: its git folder. What `git init` and `git clone` set may then stay.
     */
    const char *new_folder;
    bool frozen; /* the call had no git:write */
};

struct git_settings_outcome {
    struct buf text;       /* the host's config, with the harmless changes */
    struct strv dropped;   /* the names of the other changes */
    struct strv repointed; /* those of the URLs that were there before, and now lead elsewhere */
    char *conflict;        /* a setting that the host changed in another way, or NULL */
    bool changed;
};

/* Carries the changes from `base` to `private` over to `host`, setting by setting; the rest of that text
 * stays as it is. False if one of the three cannot be parsed. */
bool git_settings_merge(const struct git_settings_scope *scope, const struct buf *base,
                        const struct buf *private, const struct buf *host,
                        struct git_settings_outcome *outcome);
void git_settings_outcome_free(struct git_settings_outcome *outcome);
#define AUTO_GIT_SETTINGS AUTO(git_settings_outcome_free)

/* Whether the setting is harmless with any value. */
bool git_setting_is_preference(const char *name);

/* How a repository stores things, as its config says. */
struct git_format {
    size_t hash_size; /* 20, or 32 for SHA-256 */
    bool partial;     /* a remote has promised the objects that it lacks */
    bool reftable;
};
struct git_format git_settings_format(const struct buf *config);
/* Whether a repository's "config" and a work tree's "config.worktree" make a sparse checkout. */
bool git_settings_are_sparse(const struct buf *shared, const struct buf *own);
