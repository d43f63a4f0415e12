/* Works out the steps that take a record's paths to one of its sides. Changes nothing in the tree. */
#pragma once

#include "history/state.h"

struct restore_plan {
    bool forward; /* towards the record's `after` */
    bool force;   /* replace what was edited since; the record then keeps that for the way back */

    struct changes steps;  /* from what is there to what shall be; both sides are in the store */
    size_t restored;       /* how many of the steps change something */
    struct strv conflicts; /* paths that were edited since */
    struct strv left;      /* paths that stay as they are: the store lacks a side */
    struct strv
        spared; /* paths that stay because they may hold what is left of one that cannot be restored */
    struct strv occupied; /* folders that stay because they are not empty */
};

/* The index must be current. Stores what the steps would destroy, and notes that in the record. */
MUST_CHECK int restore_plan(struct history *history, struct record *record, struct restore_plan *plan,
                            struct error *error);
void restore_free(struct restore_plan *plan);
#define AUTO_RESTORE AUTO(restore_free)
