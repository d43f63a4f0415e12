/* In ask mode, the question at the end of a call that left newly held edits. */
#include "session/state.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/text.h"
#include "history/report.h"
#include "session/review.h"
#include "tools/tool.h"
#include "workspace/quarantine.h"

/* Nobody is asked to allow what a question cannot show in full. */
#define SHOWN_BYTES_MAX (48 * KIB)

static bool asks(const struct call *call)
{
    return call->session->policy->mode == MODE_ASK && call->caller->confirm &&
           call->decision.profile.capabilities & CAP_WORKSPACE_WRITE;
}

void call_note_held(const struct call *call, struct strv *seals)
{
    AUTO_REVIEWS struct reviews reviews = {0};
    if (asks(call))
        reviews_load(&call->session->workspace, &reviews);
    for (size_t i = 0; i < reviews.count; i++)
        strv_add(seals, reviews.items[i].seal);
}

static bool is_new(const void *seals, const struct review *review)
{
    return !strv_has(seals, review->seal) && !review_is_stale(review);
}

static int record(void *context, const char *event, const json_t *details, struct error *error)
{
    const struct call *call = context;
    AUTO_JSON json_t *numbered = json_deep_copy(details);
    json_object_set_new(numbered, "call", json_integer(call->number));
    return session_record(call->session, event, numbered, error);
}

static void apply(struct call *call, const struct reviews *reviews)
{
    struct session *session = call->session;
    struct result *result = call->tool.result;
    struct history *visited = session->undo ? NULL : undo_visit_history(session->policy, &session->workspace);
    struct reviewer reviewer = {&session->workspace, visited ? visited : undo_history(session->undo), record,
                                call};
    struct error error;
    uint64_t checkpoint;
    int r = reviews_apply(&reviewer, reviews, &checkpoint, &result->notes, &error);
    history_close(visited);
    if (r < 0) {
        AUTO_FREE char *message = error_message(&error);
        strv_add_owned(&result->notes, text_visible(message));
        return;
    }
    AUTO_STRV struct strv paths = {0};
    for (size_t i = 0; i < reviews->count; i++)
        strv_add(&paths, report_path(&session->workspace, reviews->items[i].path));
    for (size_t i = 0; session->checkpoints && i < paths.count; i++)
        strv_add_once(&result->changed, paths.items[i]);
    strv_sort(&result->changed);
    AUTO_FREE char *list = quarantine_list(&paths), *shown = text_visible(list);
    held_withdraw_notes(&result->notes);
    strv_format(&result->notes,
                "The operator applied the changes to protected files: %s. `stile undo %" PRIu64
                "` takes them back.",
                shown, checkpoint);
}

void call_offer_held(struct call *call, const struct strv *seals)
{
    AUTO_REVIEWS struct reviews reviews = {0};
    AUTO_BUF struct buf detail = {0};
    if (!asks(call) || tool_cancelled(&call->tool))
        return;
    reviews_load(&call->session->workspace, &reviews);
    reviews_filter(&reviews, is_new, seals);
    for (size_t i = 0; i < reviews.count && detail.length <= SHOWN_BYTES_MAX; i++)
        review_describe(&detail, &call->session->workspace, &reviews.items[i]);
    if (!reviews.count || detail.length > SHOWN_BYTES_MAX)
        return;
    AUTO_FREE char *subject = text_visible(call->intent.summary);
    struct question question = {subject, "change these protected files on the host, whose tools act on them",
                                detail.data};
    enum answer answer = call->caller->confirm(call->caller->context, &question);
    if (answer == ANSWER_NO)
        strv_add(&call->tool.result->notes, "The operator chose not to apply them now.");
    else if (answer != ANSWER_NOBODY)
        apply(call, &reviews);
}
