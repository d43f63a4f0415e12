/* Removes what is stored for deleted workspaces, and holds the rest to its budgets. */
#pragma once

#include "workspace/stored.h"
#include "workspace/workspace.h"

/* A deleted workspace's copies go by themselves once it has not been used for this long. */
#define PRUNE_AFTER_DAYS 30
#define HOME_BUDGET_DEFAULT (10 * GIB)

enum prune_scope {
    PRUNE_EXPIRED, /* budgets, and the copies of a workspace that is deleted and long unused */
    PRUNE_DELETED, /* the same, and all but the quarantine of any workspace that is deleted */
    PRUNE_COPIES,  /* the copies, whatever became of the workspace */
    PRUNE_ALL,     /* the audit trail too */
};

struct pruned {
    struct strv paths; /* relative to the workspace's folder */
    uint64_t bytes;
};

void pruned_free(struct pruned *pruned);
/* -EWOULDBLOCK, with nothing removed, while a stile uses the folder. */
MUST_CHECK int prune_workspace(const char *root, const struct stored *stored, enum prune_scope scope,
                               bool dry_run, struct pruned *pruned, struct error *error);
/* Whether a prune without names removes this part of the folder whole. */
bool prune_takes(const struct stored *stored, const char *part);
/* Finishes what a killed prune began. */
void prune_leftovers(const char *root);

/* True at most once a day, for one caller, who is then to prune with PRUNE_EXPIRED. Costs one stat. */
bool prune_is_due(const char *root);
/* A sweep knows no workspace's policy, so the last budget that one stated is kept for it. */
MUST_CHECK int prune_remember_home_budget(const struct workspace *workspace, uint64_t budget);
uint64_t prune_home_budget(const char *folder);
/* What prunes had to say about the private HOME and the quarantine, to be freed, or NULL. */
char *prune_read_notice(const char *folder);
/* Adds the same to a call's notes, once. Also says if a sweep emptied the quarantine of a deleted workspace.
 */
void prune_take_notices(const struct workspace *workspace, struct strv *notes);
