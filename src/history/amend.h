/* Changes that stile makes for the operator. No running call is credited with them, and they can be undone.
 */
#pragma once

#include "history/history.h"

struct amendment {
    const char *summary;
    const struct strv *paths; /* files or symlinks; missing folders above them may be made */
    /* Changes them, with the store locked. What it has changed is recorded even if it then fails. */
    int (*run)(void *context, struct error *error);
    void *context;
    uint64_t number; /* of the record that was made, or 0 */
};

MUST_CHECK int history_amend(struct history *history, struct amendment *amendment, struct strv *notes,
                             struct error *error);
