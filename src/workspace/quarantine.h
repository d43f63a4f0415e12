/* Takes what a call should not have made out of the tree, and keeps it in the state folder. */
#pragma once

#include "base/nofollow.h"
#include "workspace/workspace.h"

/* The clearing-up after one call. It goes on after a failure, so that one fault leaves nothing else unsafe.
 */
struct quarantine {
    const struct workspace *workspace;
    struct strv *notes;
    int64_t since;          /* when the call began, in the file system's nanoseconds */
    struct strv new_trees;  /* work trees that the call made or linked, and that stay */
    struct strv held;       /* protected files that were taken off the host, and are held */
    unsigned stores_copied; /* see git_dissociate */
    char *folder;           /* this call's place in the state folder, made when first needed */
    struct error error;     /* the first failure */
    bool unsafe;            /* a failure left something behind that a later sweep should try again */
};

void quarantine_close(struct quarantine *quarantine);

/* Adds a note, with any control characters in it made visible. */
void quarantine_note(struct quarantine *quarantine, const char *format, ...) PRINTF(2, 3);
/* Records that `path` could not be made safe. */
void quarantine_fail(struct quarantine *quarantine, int negative, const char *path);
/* An unused path in the state folder for what was at `path`, to be freed; its folder exists. NULL on failure.
 */
char *quarantine_place(struct quarantine *quarantine, const char *path);
/* Moves `path`, whose folder is open as `parent`, to `place` or, if that is NULL or fails, out of the way.
 * Returns the new path, to be freed, or NULL. */
char *quarantine_move(struct quarantine *quarantine, int parent, const char *path, const char *place);

/* Moves what quarantine_find found, and says so. `why` completes "it ...". Returns whether it is gone. */
bool quarantine_evict(struct quarantine *quarantine, int parent, const char *path,
                      const struct identity *identity, const char *why);
/* Adds the folders in the quarantine of this state folder that its budget has no room for: never the newest.
 */
void quarantine_list_excess(const char *state, struct strv *names);
/* One folder of the quarantine `top` and what it holds, for a note; to be freed. */
char *quarantine_describe(const char *top, const char *name);
/* The first few items, for a note; to be freed. */
char *quarantine_list(const struct strv *items);
/* Adds "WHAT: PATHS. ADVICE", unless there are no paths. `advice` may be NULL. */
void quarantine_note_paths(struct strv *notes, const char *what, const struct strv *paths,
                           const char *advice);

/* Looks for a path without following links, and through folders that a command made unreadable. If a link is
 * in the way, that is what is found. Returns its open folder, with its path (to be freed) and identity, or a
 * negative errno: -ENOENT if nothing is there. */
MUST_CHECK int quarantine_find(const char *path, char **found, struct identity *identity);

/* Calls that run side by side learn from these marks what another's clearing-up did with a file. */
enum quarantine_mark {
    MARK_MOVED,
    MARK_KEPT,
};
void quarantine_mark(const struct workspace *workspace, const struct identity *identity,
                     enum quarantine_mark mark);
bool quarantine_is_marked(const struct workspace *workspace, const struct identity *identity,
                          enum quarantine_mark mark);
