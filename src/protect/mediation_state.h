/* What mediation.c shares with verdict.c. */
#pragma once

#include <pthread.h>

#include "protect/git_places.h"
#include "protect/mediation.h"
#include "protect/own_git.h"

struct mediation {
    struct mediation_request request;
    const struct workspace *workspace;
    struct write_rules rules;
    struct mediator *mediator;
    struct drafts *drafts;
    struct new_files new_files;
    struct own_git own_git;
    /* From the plan. The first has what is protected whatever its name, present or not. */
    struct strv named, hidden, hooks;
    struct git_places git;
    struct strv made_trees; /* by earlier calls */
    struct cleanup found;   /* the repositories that this call made or wrote in */
    struct write_list writes;
    struct turn_files turns;
    unsigned tries_left; /* to sync git before a write, and have held removals applied */
    bool moved_head;     /* since the last of those */

    pthread_mutex_t lock; /* over what follows: an agent's steps read them */
    struct strv refused, unmoved, drafted, outdated, kept_in_git;
};

/* The path up to its first ".git" beneath a root, to be freed, or NULL. */
char *verdict_git_entry(const struct mediation *mediation, const char *path);
/* Of a write to a path at or beneath that entry. */
bool verdict_changes_what_git_runs(const char *path, const char *entry, mode_t type);
bool verdict_is_protected(const struct mediation *mediation, const char *path);
/* See write_rules.judge. It records nothing. */
enum write_verdict verdict_on(const struct mediation *mediation, const char *path, mode_t type, bool removes);
/* The outermost protected path that is or holds this one, to be freed. NULL if it cannot have a draft. */
char *verdict_top(const struct mediation *mediation, const char *path);
/* The same, and NULL too if a write to it would not go to a draft. */
char *verdict_draft_top(const struct mediation *mediation, const char *path);
