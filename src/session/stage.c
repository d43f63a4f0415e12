#include "session/stage.h"

#include <errno.h>

#include "base/alloc.h"
#include "base/text.h"
#include "history/describe.h"
#include "history/overlay.h"
#include "history/restore.h"

/* What one question shows. The list comes first, so that a long diff cannot push a path out of sight. */
#define SHOWN_PATHS_MAX 200
#define SHOWN_BYTES_MAX (48 * KIB)

struct stage {
    struct history *history;
    const struct workspace *workspace;
    struct history_call *call;
    struct overlay overlay;
    struct wait_limits limits;
    char *subject;
    char *name;        /* of the staged record */
    struct buf detail; /* of the question */
};

const char *stage_refusal(bool background, bool git_write)
{
    if (background)
        return "a background job that may write cannot be staged, since nobody could review it while it "
               "runs. Run it in the foreground, or start stile without --stage";
    if (git_write)
        return "changes to git's own files cannot be staged. Run this command in a session without --stage";
    return NULL;
}

static void stage_free(struct stage *stage)
{
    free(stage->subject);
    free(stage->name);
    buf_free(&stage->detail);
    free(stage);
}

int stage_begin(struct undo *undo, struct history_request request, struct stage **stage, struct error *error)
{
    AUTO_FREE char *stored = undo_summary(request.summary);
    struct stage *made = xalloc(sizeof *made);
    *made = (struct stage){undo_history(undo), undo_workspace(undo),
                           .limits = {request.cancel_fd, request.timeout},
                           .subject = text_visible(request.summary)};
    request.summary = stored;
    request.staged = true;
    int r = history_begin(made->history, &request, &made->call, error);
    if (r == 0 && (r = overlay_create(made->call, &made->overlay, error)) < 0)
        overlay_abandon(made->call, &made->overlay);
    if (r < 0)
        stage_free(made);
    else
        *stage = made;
    return r;
}

void stage_add_view(const struct stage *stage, struct view *view)
{
    for (size_t i = 0; i < stage->overlay.sources.count; i++)
        view_add(view, VIEW_OVERLAY, stage->workspace->writable.items[i], stage->overlay.sources.items[i]);
}

static void describe(void *context, struct store *store, const struct record *record)
{
    struct stage *stage = context;
    describe_paths(&stage->detail, stage->workspace, record, SHOWN_PATHS_MAX);
    buf_add_char(&stage->detail, '\n');
    if (!describe_diff(&stage->detail, stage->workspace, store, record,
                       stage->detail.length + SHOWN_BYTES_MAX))
        buf_format(&stage->detail, "[The diff goes on. `stile changes %s` shows all of it.]\n", stage->name);
}

static bool is_cancelled(const struct caller *caller)
{
    return caller && wait_is_cancelled(caller->cancel_fd);
}

static enum answer ask(struct stage *stage, const struct caller *caller, struct result *result)
{
    struct record_listing listing = {
        .name = stage->name, .visit = describe, .context = stage, .limits = &stage->limits};
    struct error error;
    if (!caller || !caller->confirm || is_cancelled(caller))
        return ANSWER_NOBODY;
    int r = history_list(stage->history, &listing, &error);
    strv_free(&listing.left_out);
    strv_free(&listing.notes);
    if (r < 0) {
        strv_add_owned(&result->notes, error_message(&error));
        return ANSWER_NOBODY;
    }
    struct question question = {stage->subject, "apply the changes that it made", buf_text(&stage->detail)};
    enum answer answer = caller->confirm(caller->context, &question);
    return is_cancelled(caller) ? ANSWER_NOBODY : answer;
}

/* Keeps an earlier verdict, such as a timeout, and then says the same in a note. */
static void withhold(struct result *result, enum status status, const char *fate, const char *why)
{
    result_set(result, "staged", json_string(fate));
    if (result->status == STATUS_OK)
        result_refuse(result, status, "%s", why);
    else
        strv_add(&result->notes, why);
}

static void keep(const struct stage *stage, struct result *result, enum status status, const char *why)
{
    AUTO_FREE char *text = xformat("its changes were not applied: %s. They are kept for the operator: `stile "
                                   "changes %s` shows them, and `stile redo %s` applies them",
                                   why, stage->name, stage->name);
    withhold(result, status, "kept", text);
}

static void apply(const struct stage *stage, const struct history_report *report, struct result *result)
{
    AUTO_OUTCOME struct restore_outcome outcome = {0};
    struct error error;
    int r = history_restore(stage->history,
                            &(struct restore_request){stage->name, .forward = true, .limits = &stage->limits},
                            &outcome, &error);
    strv_add_all(&result->notes, &outcome.notes);
    if (r < 0) {
        AUTO_FREE char *why =
            r == -EEXIST ? xformat("%s the call began", error.cause) : error_message(&error);
        keep(stage, result, r == -ECANCELED ? STATUS_CANCELLED : STATUS_FAILED, why);
        return;
    }
    result_set(result, "staged", json_string("applied"));
    STRV_FOREACH (path, &report->changed)
        if (!strv_has(&outcome.left, path))
            strv_add(&result->changed, path);
    result->changed_complete = report->complete;
}

static void decide(struct stage *stage, const struct history_report *report, const struct caller *caller,
                   struct result *result)
{
    struct error error;
    stage->name = xformat("%llu", (unsigned long long)report->number);
    enum answer answer = ask(stage, caller, result);
    if (answer == ANSWER_NO) {
        if (history_discard(stage->history, stage->name, stage->limits, &error) < 0)
            strv_add_owned(&result->notes, error_message(&error));
        withhold(result, STATUS_DENIED, "discarded", "the operator discarded its changes");
        return;
    }
    result_set(result, "checkpoint", json_integer((json_int_t)report->number));
    if (answer == ANSWER_NOBODY && is_cancelled(caller)) {
        keep(stage, result, STATUS_CANCELLED, "the call was cancelled");
    } else if (answer == ANSWER_NOBODY) {
        keep(stage, result, STATUS_DENIED, "there is nobody to ask");
    } else {
        apply(stage, report, result);
    }
}

void stage_finish(struct stage *stage, const struct caller *caller, struct result *result)
{
    AUTO_REPORT struct history_report report = {0};
    struct error error;
    int r = overlay_end(stage->call, &stage->overlay, &report, &error);
    strv_add_all(&result->notes, &report.notes);
    strv_free(&result->changed);
    result->changed_complete = true;
    if (r < 0) {
        AUTO_FREE char *message = error_message(&error);
        AUTO_FREE char *why = xformat("its changes were not applied: %s", message);
        withhold(result, STATUS_FAILED, "discarded", why);
    } else if (report.number) {
        decide(stage, &report, caller, result);
    } else {
        result_set(result, "staged", json_string("unchanged"));
    }
    stage_free(stage);
}
