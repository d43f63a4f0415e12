/* Besides objects, three things decide what history appears to hold: replacement refs, the list of shallow
 * commits, and refs that are named like an object. These check a call's version of each against a store. */
#pragma once

#include "git/plumbing.h"
#include "git/table.h"

/* Appends to `missing` those of the object names that the store lacks. A name may be abbreviated. */
MUST_CHECK int git_find_missing(const struct git_store *store, const struct strv *names, struct strv *missing,
                                struct error *error);

/* The short name of a ref, to be freed, if git could also read it as the name of another object than `value`.
 * Otherwise NULL. */
char *git_ref_object_lookalike(const char *ref, const char *value);
/* Dates and tickets make such names too, so one of digits alone passes while no object has it. */
bool git_lookalike_may_be_number(const char *lookalike);

/* Fills `refs` with each ref in the store's reftable, HEAD and its like too, as a loose ref would hold it.
 * Fails if an object is missing. */
MUST_CHECK int git_list_reftable(const struct git_store *store, struct git_table *refs, struct error *error);

/* The "shallow" file that may follow `before` when a call left `after`. Where the two differ, the store
 * decides: a commit is listed only if it is there, and then unless it has parents and all of them are there
 * too. So no history that the host has is cut off, and none that it lacks is promised. `hides` gets whether
 * a commit that is newly listed has another parent that is there. */
MUST_CHECK int git_shallow_merge(const struct git_store *store, const char *before, const char *after,
                                 struct buf *merged, bool *hides, struct error *error);
