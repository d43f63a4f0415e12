/* Checkpoints and the index of the tree, around each call that may write. Every function may be called from
 * any thread, and accepts a NULL `undo` or `call`: that is a session that needs neither. */
#pragma once

#include "history/history.h"
#include "model/result.h"
#include "policy/policy.h"
#include "workspace/workspace.h"

struct undo;
struct undo_call;

struct undo_request {
    const struct policy *policy;
    const struct workspace *workspace; /* must outlive the undo */
    bool checkpoints;                  /* policy->stage implies them */
    bool warm;                         /* many calls will follow: watch the tree instead of scanning it */
};

/* Scans nothing, but completes an undo or apply that was killed. Gives NULL for a one-shot session without
 * checkpoints or globs. */
struct undo *undo_open(const struct undo_request *request);
/* No call may be open. */
void undo_close(struct undo *undo);

/* Makes the checkpoint. If it fails, the call must not run. The request's `id` is the call's name in the
 * audit trail, and its `summary` is raw text: the command, or the tool and its path. */
MUST_CHECK int undo_before(struct undo *undo, struct history_request request, struct undo_call **call,
                           struct error *error);
/* The call holds git:write: a repository that it makes stays, made harmless, and is not moved away. */
void undo_allow_repositories(struct undo_call *call);
/* Commits, refs or the index changed during the call, and undo leaves those. Accepts NULL. */
void undo_note_git_changes(struct undo_call *call);
/* See history_open_writes. */
MUST_CHECK int undo_open_writes(struct undo_call *call);
/* See history_step. It adds to `changed`, and sets the status if it fails. Accepts NULL. */
bool undo_step(struct undo_call *call, const char *id, const char *summary, struct result *result);
/* Once the call's processes are dead and its protection has finished; also if it never started. Frees the
 * call. Reverts changes to protected paths, and fills `changed`, `changed_complete`, notes and the field
 * "checkpoint". Paths that a file tool already put in `changed` tell its changes from those of a call that
 * overlapped. The status becomes STATUS_FAILED if a protected path could not be made safe. */
void undo_after(struct undo_call *call, struct result *result);

/* Appends what the index found, for protection_request; either list may be NULL. Never waits for a scan.
 * Returns a generation that changes whenever those findings do, and is 0 before the first undo_before. A view
 * that may write is current if it was built from the generation that holds after its call's undo_before. */
uint64_t undo_protected(struct undo *undo, struct strv *more_protected, struct strv *more_repositories);

/* For the commands that work on the history itself. They may lack the flags that the calls had, so it copies
 * only what it replaces, and drops no record. */
struct history *undo_visit_history(const struct policy *policy, const struct workspace *workspace);

/* For stage.c. */
struct history *undo_history(const struct undo *undo);
const struct workspace *undo_workspace(const struct undo *undo);
/* A summary as it may be stored: short and without secrets. To be freed. */
char *undo_summary(const char *text);
