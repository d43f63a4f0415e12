#include "history/restore.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "history/journal.h"
#include "history/report.h"
#include "protect/judge.h"

#define STEP "find the checkpoint"

static int load(const struct store *store, uint64_t number, struct record *record, struct error *error)
{
    record_free(record);
    int r = record_load(store, number, record);
    if (r < 0 && r != -ENOENT)
        return error_from(error, r, STEP, "checkpoint %" PRIu64 " is damaged or cannot be read", number);
    return r == 0;
}

static int find_named(const struct store *store, const char *name, struct record *record, struct error *error)
{
    int r = name[0] && !name[strspn(name, "0123456789")]
                ? load(store, strtoull(name, NULL, 10), record, error)
                : 0;
    if (r != 0)
        return r < 0 ? r : 0;
    (void)error_set(error, ESRCH, STEP, "there is no checkpoint \"%s\" in this workspace", name);
    return error_remedy(error, "`stile changes` lists them");
}

/* A damaged record is an error here: to pass over it would undo a call that the user did not mean. */
static int find_last_done(const struct store *store, struct record *record, struct error *error)
{
    for (uint64_t number = store->header.sequence; number >= record_oldest(store); number--) {
        int r = load(store, number, record, error);
        if (r < 0)
            return error_remedy(error, "Name the checkpoint that you mean");
        if (r == 0 || record->state != RECORD_DONE)
            continue;
        if (!(record->flags & RECORD_POWER_CUT))
            return 0;
        (void)error_set(error, ESRCH, "undo",
                        "checkpoint %" PRIu64 " was made after a power cut, and may hold your own edits",
                        number);
        return error_remedy(
            error, "Review it with `stile changes %" PRIu64 "`, and name the checkpoint that you mean",
            number);
    }
    (void)error_set(error, ESRCH, "undo", "there is nothing to undo in this workspace");
    return store->header.sequence ? -ESRCH : error_remedy(error, "%s", HISTORY_EMPTY_HINT);
}

static int find_last_undone(const struct store *store, struct record *record, struct error *error)
{
    uint64_t best = 0, move = 0;
    for (uint64_t number = store->header.sequence;
         number >= record_oldest(store) && move < store->header.moves; number--) {
        if (load(store, number, record, error) > 0 && record->state == RECORD_UNDONE && record->move > move) {
            best = number;
            move = record->move;
        }
    }
    if (best && load(store, best, record, error) > 0)
        return 0;
    bool staged = load(store, store->header.sequence, record, error) > 0 && record->state == RECORD_STAGED;
    int r = error_set(error, ESRCH, "redo", "there is nothing to redo in this workspace");
    return staged ? error_remedy(error, "A staged call is applied only by name: stile redo %" PRIu64,
                                 record->number)
                  : r;
}

static int find(const struct store *store, const struct restore_request *request, struct record *record,
                struct error *error)
{
    if (!request->name)
        return (request->forward ? find_last_undone : find_last_done)(store, record, error);
    int r = find_named(store, request->name, record, error);
    if (r == 0 && (record->state == RECORD_DONE) == request->forward)
        return error_set(error, ESRCH, request->forward ? "redo" : "undo", "checkpoint %" PRIu64 " is %s",
                         record->number,
                         request->forward                 ? "in effect already"
                         : record->state == RECORD_STAGED ? "staged, and was never applied"
                                                          : "undone already");
    return r;
}

/* Returns whether any of the call's work, or of its damage, stays. */
static bool report_left(const struct history *history, struct restore_plan *plan, struct strv *notes)
{
    bool partial = plan->spared.count;
    STRV_FOREACH (path, &plan->left)
        partial |= !path_is_cached(report_path(history->settings.workspace, path));
    report_paths(history, notes, "left as they are, because no copy was kept or they changed meanwhile",
                 &plan->left);
    report_paths(history, notes,
                 "left in place, because they may be all that remains of a file that has no copy",
                 &plan->spared);
    report_paths(history, notes, "left in place, because they hold other work", &plan->occupied);
    return partial;
}

/* Some steps only open a folder for others. */
static bool changes_something(const struct change *step)
{
    return step->before.mode != step->after.mode || !version_same_content(&step->before, &step->after);
}

static void list_changed(const struct history *history, const struct restore_plan *plan, struct strv *changed)
{
    AUTO_STRV struct strv paths = {0};
    size_t position = 0;
    for (const struct change *step; (step = table_next(&plan->steps.table, &position));)
        if (changes_something(step))
            strv_add(&paths, step->path);
    report_list(history, &paths, changed);
}

static int check_as_call(const struct workspace *workspace, const struct restore_plan *plan,
                         struct error *error)
{
    AUTO_FREE struct change **steps = changes_sorted(&plan->steps);
    for (struct change **step = steps; *step; step++) {
        const struct change *change = *step;
        if (!changes_something(change))
            continue;
        const char *why = judge_refusal(workspace, change->path);
        if (!why && !path_within(change->path, &workspace->writable))
            why = "outside the parts of the workspace that --writable lists";
        if (why)
            return error_set(error, EPERM, "restore", "%s cannot be changed: it is %s",
                             report_path(workspace, change->path), why);
    }
    return 0;
}

static int move_tree(struct history *history, const struct restore_request *request, struct record *record,
                     struct restore_outcome *outcome, struct error *error)
{
    AUTO_RESTORE struct restore_plan plan = {.forward = request->forward, .force = request->force};
    outcome->number = record->number;
    outcome->summary = xstrdup(record->summary);
    outcome->from = record->state;
    int r = restore_plan(history, record, &plan, error);
    if (r < 0)
        return r;
    if (request->as_call && (r = check_as_call(history->settings.workspace, &plan, error)) < 0) {
        outcome->denied = true;
        return r;
    }
    report_list(history, &plan.conflicts, &outcome->conflicts);
    if (plan.conflicts.count)
        return error_set(error, EEXIST, "restore", "%s%s changed since", outcome->conflicts.items[0],
                         plan.conflicts.count > 1 ? " and other paths" : "");
    record->state = request->forward ? RECORD_DONE : RECORD_UNDONE;
    if (!request->forward)
        record->move = ++history->store.header.moves;
    if ((r = journal_run(history, record, &plan, error)) < 0)
        return r;
    outcome->restored = plan.restored;
    list_changed(history, &plan, &outcome->changed);
    outcome->partial = report_left(history, &plan, &outcome->notes);
    strv_add_all(&plan.left, &plan.spared);
    strv_add_all(&plan.left, &plan.occupied);
    report_list(history, &plan.left, &outcome->left);
    if (record->flags & RECORD_GIT_WRITE)
        strv_add(&outcome->notes,
                 "commits, branches and git's index stay as they are; `git reflog` shows what "
                 "the call did to them");
    return 0;
}

/* The record of the restore that a killed stile left half done, or 0. */
static uint64_t find_interrupted(const struct store *store)
{
    AUTO_RECORD struct record steps = {0};
    return store->header.phase == JOURNAL_FORWARD && record_read(store, JOURNAL_STEPS, &steps) == 0
               ? steps.number
               : 0;
}

/* Whoever repeats an interrupted command means the same checkpoint, and not the next one too. */
static int refuse_repetition(const struct store *store, uint64_t interrupted, bool forward,
                             struct error *error)
{
    AUTO_RECORD struct record record = {0};
    const char *verb = forward ? "redo" : "undo";
    if (record_load(store, interrupted, &record) < 0 ||
        record.state != (forward ? RECORD_DONE : RECORD_UNDONE))
        return 0;
    (void)error_set(error, ESRCH, verb, "nothing more was done than to finish the %s of checkpoint %" PRIu64,
                    verb, interrupted);
    return error_remedy(error, "Run `stile %s` again if you mean the next one too", verb);
}

int history_restore(struct history *history, const struct restore_request *request,
                    struct restore_outcome *outcome, struct error *error)
{
    AUTO_RECORD struct record record = {0};
    int r = history_enter(history, request->limits ? *request->limits : WAIT_DEFAULT, error);
    if (r < 0)
        return r;
    uint64_t interrupted = find_interrupted(&history->store);
    /* A workspace without a history must not get its first checkpoint just to be told so. */
    if (history->store.header.sequence || history->index.calls || history->store.header.power_cut)
        r = history_catch_up(history, error);
    if (r == 0)
        r = history_flush_jobs(history, error);
    if (r == 0 && interrupted && !request->name)
        r = refuse_repetition(&history->store, interrupted, request->forward, error);
    if (r == 0)
        r = find(&history->store, request, &record, error);
    if (r == 0)
        r = move_tree(history, request, &record, outcome, error);
    history_take_notes(history, &outcome->notes);
    /* The journal has settled the matter. If the index cannot be written, the next scan makes up for it. */
    struct error ignored;
    int left = history_leave(history, r, &ignored);
    return r < 0 ? left : 0;
}

void restore_outcome_free(struct restore_outcome *outcome)
{
    free(outcome->summary);
    strv_free(&outcome->conflicts);
    strv_free(&outcome->changed);
    strv_free(&outcome->left);
    strv_free(&outcome->notes);
}

int history_discard(struct history *history, const char *name, struct wait_limits limits, struct error *error)
{
    AUTO_RECORD struct record record = {0};
    int r = history_enter(history, limits, error);
    if (r < 0)
        return r;
    r = find_named(&history->store, name, &record, error);
    if (r == 0 && record.state != RECORD_STAGED)
        r = error_set(error, ESRCH, "discard", "checkpoint %" PRIu64 " is %s, not staged", record.number,
                      record_state_name(record.state));
    if (r == 0)
        record_remove(&history->store, record.number);
    return history_leave(history, r, error);
}

static void visit_all(struct store *store, struct record_listing *listing)
{
    AUTO_RECORD struct record record = {0};
    size_t visited = 0;
    for (uint64_t number = store->header.sequence; number >= record_oldest(store) && !listing->more;
         number--) {
        struct error error;
        int r = load(store, number, &record, &error);
        if (r < 0)
            strv_add(&listing->notes, error.cause);
        else if (r > 0 && visited++ == listing->limit)
            listing->more = true;
        else if (r > 0)
            listing->visit(listing->context, store, &record);
    }
}

int history_list(struct history *history, struct record_listing *listing, struct error *error)
{
    AUTO_RECORD struct record record = {0};
    AUTO_STRV struct strv omitted = {0};
    int r = history_enter(history, listing->limits ? *listing->limits : WAIT_DEFAULT, error);
    if (r < 0)
        return r;
    if (history_settle(history, error) < 0)
        strv_add_owned(&listing->notes, error_message(error));
    history_take_notes(history, &listing->notes);
    if (!listing->name)
        visit_all(&history->store, listing);
    else if ((r = find_named(&history->store, listing->name, &record, error)) == 0)
        listing->visit(listing->context, &history->store, &record);
    report_left_out(history, &omitted);
    report_list(history, &omitted, &listing->left_out);
    return history_leave(history, r, error);
}
