/* The folders of a staged call's overlays, and the changes that they hold. */
#pragma once

#include "history/history.h"

struct overlay {
    char *path;
    struct strv sources; /* for each of the workspace's writable folders, one with "upper" and "work" in it */
};

/* Makes the folders for a call that was begun as staged. */
MUST_CHECK int overlay_create(struct history_call *call, struct overlay *overlay, struct error *error);
/* Takes the place of history_end. If anything changed, it makes a staged record. Changes to protected paths
 * are not in it. Removes the folders and frees the call either way. */
MUST_CHECK int overlay_end(struct history_call *call, struct overlay *overlay, struct history_report *report,
                           struct error *error);
/* Removes the folders and frees the call, without a look at them. */
void overlay_abandon(struct history_call *call, struct overlay *overlay);
