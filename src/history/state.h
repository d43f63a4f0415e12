/* What the files of this folder share. All of it is used between history_enter and history_leave. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "history/history.h"
#include "history/roots.h"
#include "history/scan.h"

struct history_call {
    struct history *history;
    struct history_call *next;
    uint64_t token;
    int64_t began; /* by clock_of_files */
    struct wait_limits limits;
    bool git_write, changed_git;
    struct strv covered; /* the protected paths that mounts keep it from changing */
};

struct findings {
    pthread_mutex_t mutex;
    uint64_t generation;
    struct strv protected, repositories;
};

struct history {
    struct history_settings settings;
    struct strv roots, skipped;
    struct findings findings;

    pthread_mutex_t calls_mutex; /* guards `calls`, and is never held for long */
    struct history_call *calls;  /* this process's own */
    atomic_bool waiting;         /* the holder of `mutex` waits for another process */

    pthread_mutex_t mutex; /* guards all below */
    struct store store;
    struct index index;
    struct watcher watcher;
    struct root_watch root_watch;
    struct strv replaced; /* by root_watch_look, and not yet taken from the open calls */
    struct omissions omissions;
    int cancel_fd;  /* stops the work of this turn at the lock, or -1 */
    bool gave_up;   /* the last wait for the store failed */
    bool copied;    /* a checkpoint stored content that is not synced yet */
    bool must_sync; /* a call has run: see durable.h */
    bool needs_scan;
    bool scanned;         /* the last refresh was a scan */
    bool told_of_watcher; /* its failure is in a note */
    struct error failure; /* why the last refresh left the index short of a checkpoint */
    struct strv notes;    /* for whoever is reported to next */
};

/* Takes the locks and reads the index. Only after success, history_leave must follow. */
MUST_CHECK int history_enter(struct history *history, struct wait_limits limits, struct error *error);
/* How long the end of a call may wait. */
struct wait_limits history_ending(const struct history_call *call);
/* Writes the index and drops the locks. Returns `result` if that is a failure, and leaves the error alone. */
MUST_CHECK int history_leave(struct history *history, int result, struct error *error);
/* Refreshes the index, and completes what killed processes left. */
MUST_CHECK int history_catch_up(struct history *history, struct error *error);
/* Records what background jobs have changed so far, which keeps the records in the order of the changes. */
MUST_CHECK int history_flush_jobs(struct history *history, struct error *error);
/* Completes what killed processes left, and records what running jobs have changed so far. */
MUST_CHECK int history_settle(struct history *history, struct error *error);
/* Moves the pending notes. */
void history_take_notes(struct history *history, struct strv *notes);
/* Ends the life of a call of this process. If it is still in the index, it counts as killed. */
void history_forget_call(struct history_call *call);

/* What the index has at the path. A git hook is in no index, so that is read, and copied to the store. */
struct version history_present_version(struct history *history, const char *path);

/* Brings the index up to date, and sets `failure`. If that is ECANCELED, the index is empty. */
void refresh_roots(struct history *history);
/* Does the same for a path in a root of another session. `done` holds the roots that were scanned already.
 * False if the index has no such root. */
bool refresh_elsewhere(struct history *history, const char *path, struct strv *done);
/* Notes that stile itself changed these paths. */
void refresh_own(struct history *history, const struct changes *changes);
/* Looks at a tree again, to which stile has added on behalf of the open call. */
void refresh_tree(struct history *history, const char *path);
