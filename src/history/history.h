/* A workspace's checkpoints: what each call changed, and the way back. Any thread may call these, and any
 * number of processes may share the workspace. Paths that are reported are relative to the workspace where
 * they are in it. */
#pragma once

#include "history/index.h"
#include "history/record.h"
#include "workspace/workspace.h"

#define HISTORY_DEFAULT_BUDGET (2 * GIB)

struct history;
struct history_call;

struct history_settings {
    const struct workspace *workspace; /* must outlive the history */
    uint64_t budget;
    bool checkpoints; /* otherwise only protected paths are kept, and no call is recorded */
    bool watch;       /* use inotify rather than scans */
    bool visit;       /* for undo alone: drops no record, and `budget` is on top of what is stored */
};

/* Touches nothing. */
struct history *history_open(const struct history_settings *settings);
/* Syncs the checkpoints to disk. Accepts NULL. No call may be open. */
void history_close(struct history *history);

/* Completes or rolls back a restore that was cut short; one system call if there is none. A failure is left
 * for the next history_begin to meet. */
void history_recover(struct history *history);

struct history_request {
    const char *id, *summary; /* stored as they are */
    bool background, staged, stepped;
    int cancel_fd;   /* readable once the caller gave up, or -1; open until a foreground call has ended */
    int64_t timeout; /* the call's own time limit in microseconds, or 0 */
};

struct history_report {
    struct strv changed, notes;
    bool complete;
    uint64_t number;      /* of the record that was made, or 0 */
    struct error failure; /* set if a protected path may be left changed */
};

void history_report_free(struct history_report *report);
#define AUTO_REPORT AUTO(history_report_free)

/* Makes the checkpoint. -ECANCELED if the caller gave up, and -ETIMEDOUT if the store stayed locked (wait.h).
 */
MUST_CHECK int history_begin(struct history *history, const struct history_request *request,
                             struct history_call **call, struct error *error);
/* Lets a repository that the call makes stay. */
void history_allow_repositories(struct history_call *call);
void history_note_git_changes(struct history_call *call);
/* For a mediated call: a file to append its writes to, each a letter of enum write_mark, a path and a NUL.
 * Only those are then its changes, unless the file is emptied. A negative errno on failure. */
MUST_CHECK int history_open_writes(struct history_call *call);
/* For a background call that goes on: records what it has changed since the last time, under this id and
 * summary. Without a summary it only takes others' changes out, so that an undo leaves them. False on
 * failure. */
bool history_step(struct history_call *call, const char *id, const char *summary,
                  struct history_report *report);
/* Reverts changes to protected paths, records the rest, and frees the call. `own` holds the absolute paths
 * that the call knows to be all it wrote, or is empty. */
void history_end(struct history_call *call, const struct strv *own, struct history_report *report);

/* What to cover with mounts, as of the last checkpoint, and a number that changes with it. Either list may be
 * NULL. Never waits for a scan. */
uint64_t history_findings(struct history *history, struct strv *protected, struct strv *repositories);
