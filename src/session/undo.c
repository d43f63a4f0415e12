#include "session/undo.h"

#include <string.h>

#include "audit/redact.h"
#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"

#define SUMMARY_MAX 400
/* Far more than is kept, so that no secret is cut in two before it is recognised. */
#define SUMMARY_READ_MAX (64 * KIB)

struct undo {
    const struct workspace *workspace;
    struct history *history;
    bool checkpoints;
};

struct undo_call {
    struct undo *undo;
    struct history_call *call;
};

static uint64_t budget_of(const struct policy *policy)
{
    return policy->checkpoint_budget == LIMIT_DEFAULT ? HISTORY_DEFAULT_BUDGET : policy->checkpoint_budget;
}

struct history *undo_visit_history(const struct policy *policy, const struct workspace *workspace)
{
    return history_open(&(struct history_settings){workspace, budget_of(policy), .visit = true});
}

struct undo *undo_open(const struct undo_request *request)
{
    bool checkpoints = request->checkpoints || request->policy->stage;
    struct history *history = history_open(&(struct history_settings){
        request->workspace, budget_of(request->policy), .checkpoints = checkpoints, .watch = request->warm});
    history_recover(history);
    if (!checkpoints && !request->warm && !request->workspace->protect_globs.count) {
        history_close(history);
        return NULL;
    }
    struct undo *undo = xalloc(sizeof *undo);
    *undo = (struct undo){request->workspace, history, checkpoints};
    return undo;
}

void undo_close(struct undo *undo)
{
    if (undo)
        history_close(undo->history);
    free(undo);
}

struct history *undo_history(const struct undo *undo)
{
    return undo->history;
}

const struct workspace *undo_workspace(const struct undo *undo)
{
    return undo->workspace;
}

char *undo_summary(const char *text)
{
    struct buf summary = {0};
    redact_text(&summary, text, strnlen(text, SUMMARY_READ_MAX));
    if (summary.length > SUMMARY_MAX) {
        buf_truncate(&summary, utf8_boundary(summary.data, SUMMARY_MAX));
        buf_add_text(&summary, "...");
    }
    return buf_take(&summary);
}

int undo_before(struct undo *undo, struct history_request request, struct undo_call **call,
                struct error *error)
{
    *call = NULL;
    if (!undo)
        return 0;
    AUTO_FREE char *stored = undo_summary(request.summary);
    AUTO_FREE struct undo_call *made = xalloc(sizeof *made);
    request.summary = stored;
    made->undo = undo;
    int r = history_begin(undo->history, &request, &made->call, error);
    if (r == 0)
        *call = TAKE(made);
    return r;
}

void undo_allow_repositories(struct undo_call *call)
{
    if (call)
        history_allow_repositories(call->call);
}

void undo_note_git_changes(struct undo_call *call)
{
    if (call)
        history_note_git_changes(call->call);
}

int undo_open_writes(struct undo_call *call)
{
    return history_open_writes(call->call);
}

bool undo_step(struct undo_call *call, const char *id, const char *summary, struct result *result)
{
    AUTO_REPORT struct history_report report = {0};
    AUTO_FREE char *stored = summary ? undo_summary(summary) : NULL;
    bool done = !call || history_step(call->call, id, stored, &report);
    strv_add_all(&result->changed, &report.changed);
    if (!done)
        result_fail(result, STATUS_FAILED, &report.failure);
    return done;
}

void undo_after(struct undo_call *call, struct result *result)
{
    AUTO_REPORT struct history_report report = {0};
    AUTO_STRV struct strv own = {0};
    if (!call)
        return;
    STRV_FOREACH (path, &result->changed)
        strv_add_owned(&own, path_clean(call->undo->workspace->path, path));
    history_end(call->call, &own, &report);
    if (call->undo->checkpoints) {
        strv_free(&result->changed);
        strv_add_all(&result->changed, &report.changed);
        result->changed_complete = report.complete;
    }
    strv_add_all(&result->notes, &report.notes);
    if (report.number)
        result_set(result, "checkpoint", json_integer((json_int_t)report.number));
    if (report.failure.code)
        result_fail(result, STATUS_FAILED, &report.failure);
    free(call);
}

uint64_t undo_protected(struct undo *undo, struct strv *more_protected, struct strv *more_repositories)
{
    return undo ? history_findings(undo->history, more_protected, more_repositories) : 0;
}
