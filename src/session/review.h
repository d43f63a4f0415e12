/* Held edits as the operator meets them: shown, then applied or dropped. */
#pragma once

#include "base/json.h"
#include "history/history.h"
#include "protect/held.h"

/* One held edit, and the host's file as it is now. */
struct review {
    char *path;
    struct held_version base, edit, host;
    int unreadable; /* why the host's file could not be read, as a negative errno, or 0 */
    char seal[65];  /* a hash of the path, the edit and the host's file: of all that a diff shows */
};

struct reviews {
    struct review *items; /* sorted by path */
    size_t count;
};

/* Leaves out an edit that the host has by now. */
void reviews_load(const struct workspace *workspace, struct reviews *reviews);
/* Keeps those for which `wanted` holds. */
void reviews_filter(struct reviews *reviews, bool (*wanted)(const void *context, const struct review *review),
                    const void *context);
void reviews_free(struct reviews *reviews);
#define AUTO_REVIEWS AUTO(reviews_free)

/* Whether the host's file is no longer the one that the edit was made from. */
bool review_is_stale(const struct review *review);
/* "created", "modified", "deleted" or "mode". */
const char *review_kind(const struct review *review);
/* Appends what applying it would change. The text is safe to show. */
void review_describe(struct buf *into, const struct workspace *workspace, const struct review *review);

struct reviewer {
    const struct workspace *workspace;
    struct history *history;
    /* Adds a record to the audit trail. */
    int (*record)(void *context, const char *event, const json_t *details, struct error *error);
    void *context;
};

/* Puts the edits on the host. -ESTALE, with nothing applied, if one of them or its file has changed since it
 * was loaded. `checkpoint` is the record that takes them back, or 0. */
MUST_CHECK int reviews_apply(const struct reviewer *reviewer, const struct reviews *reviews,
                             uint64_t *checkpoint, struct strv *notes, struct error *error);
/* Puts copies in the quarantine, with a note, since an edit may have the user's own work in it. */
MUST_CHECK int reviews_drop(const struct reviewer *reviewer, const struct reviews *reviews,
                            struct strv *notes, struct error *error);
