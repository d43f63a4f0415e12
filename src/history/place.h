/* Carries out steps in the tree. */
#pragma once

#include "history/index.h"

/* A file is written under such a name beside its place, and then renamed. */
struct draft_name {
    char text[48];
};

/* `token` is the journal's. It is random, so that no call can take the name first and so block a restore. */
struct draft_name place_draft_name(uint64_t token);

/* Takes each path from its step's `before` to its `after`. A path that turns out not to be as `before` says
 * is left alone, and added to `left`. After a failure, some steps are done, and folders may be more open. */
MUST_CHECK int place_steps(struct store *store, const struct index *index, const struct changes *steps,
                           uint64_t token, struct strv *left, struct error *error);
/* Waits until the steps' paths are on disk. */
MUST_CHECK int place_sync(const struct changes *steps, struct error *error);
