/* Looking at records, and moving the tree back and forth through them. */
#pragma once

#include "history/history.h"

#define HISTORY_EMPTY_HINT \
    "`stile run` makes a checkpoint only with --checkpoint, and each folder has its own history (-C DIR)"

struct restore_request {
    /* A record's number. NULL: the newest that is done, or the one that was last undone. */
    const char *name;
    bool forward;                     /* redo or apply, rather than undo */
    bool force;                       /* replace what was edited since, and keep that for the way back */
    const struct wait_limits *limits; /* may be NULL */
    bool as_call;                     /* it may change only what a call could */
};

struct restore_outcome {
    uint64_t number;
    char *summary;
    enum record_state from;
    size_t restored;
    bool denied;  /* by `as_call` */
    bool partial; /* more is left than caches, and folders that hold later work */
    struct strv changed;
    struct strv conflicts; /* paths that were edited since */
    struct strv left;      /* paths that could not be restored, though the rest was */
    struct strv notes;
};

/* All or nothing. -EEXIST if there are conflicts, and -ESRCH if no record fits the request. */
MUST_CHECK int history_restore(struct history *history, const struct restore_request *request,
                               struct restore_outcome *outcome, struct error *error);
void restore_outcome_free(struct restore_outcome *outcome);
#define AUTO_OUTCOME AUTO(restore_outcome_free)

/* Deletes a record that is staged. -ESRCH if there is none of that name. */
MUST_CHECK int history_discard(struct history *history, const char *name, struct wait_limits limits,
                               struct error *error);

struct record_listing {
    const char *name; /* only this record; may be NULL */
    size_t limit;     /* only the newest so many */
    /* Called for each, newest first, with the store locked: it must not block. */
    void (*visit)(void *context, struct store *store, const struct record *record);
    void *context;
    const struct wait_limits *limits; /* may be NULL */

    bool more;            /* the limit left some out */
    struct strv left_out; /* what checkpoints keep no copy of */
    struct strv notes;
};

/* -ESRCH if no record has that name. */
MUST_CHECK int history_list(struct history *history, struct record_listing *listing, struct error *error);
