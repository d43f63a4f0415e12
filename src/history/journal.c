/* All that needs room in the store is written before the tree is touched: the record as it will be, and the
 * steps, whose two sides are both in the store. From then on the header's phase says which way the steps are
 * going. Whoever finds them there compares each path with its step, and does what is left to do.
 *
 * For a power cut, all of that is synced before the first step, and the tree before the journal is closed. */
#include "history/journal.h"

#include <errno.h>
#include <inttypes.h>
#include <sodium.h>
#include <stdio.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/path.h"
#include "history/durable.h"
#include "history/place.h"
#include "history/report.h"

#define STEP "write the journal"

static int set_phase(struct store *store, enum journal_phase phase, struct error *error)
{
    store->header.phase = phase;
    int r = store_save_synced(store);
    return r < 0 ? error_from(error, r, STEP, "%s", store->path) : 0;
}

static int close_journal(struct store *store, struct error *error)
{
    if (unlinkat(store->folder, JOURNAL_STEPS, 0) < 0 && errno != ENOENT)
        return error_system(error, STEP, "%s", store->path);
    unlinkat(store->folder, JOURNAL_RECORD, 0);
    return set_phase(store, JOURNAL_NONE, error);
}

static int commit(struct store *store, uint64_t number, struct error *error)
{
    struct record_name name = record_name(number);
    if (renameat(store->folder, JOURNAL_RECORD, store->folder, name.text) < 0 && errno != ENOENT)
        return error_system(error, STEP, "%s", store->path);
    int r = store_sync_file(store->folder, RECORDS_FOLDER);
    return r < 0 ? error_from(error, r, STEP, "%s", store->path) : 0;
}

static int write_synced(struct store *store, const char *name, const struct record *record)
{
    int r = record_write(store, name, record);
    return r < 0 ? r : store_sync_file(store->folder, name);
}

static bool is_at(const struct version *current, const struct version *side)
{
    return version_same_content(current, side) && (current->mode == side->mode || !S_ISREG(side->mode));
}

static void find_remaining(struct history *history, const struct change *step, bool forward,
                           struct changes *remaining, struct strv *left)
{
    const struct version *from = forward ? &step->before : &step->after,
                         *to = forward ? &step->after : &step->before;
    struct version current = history_present_version(history, step->path);
    /* What is left out has no hash in the index. If it cannot be read, it counts as edited. */
    bool known = !version_has_content(&current) || (current.flags & VERSION_KEPT) ||
                 version_same_file(&current, from) || version_same_file(&current, to) ||
                 scan_capture(&history->store, step->path, &current) == 0;
    /* A power cut can leave a restored file empty, and replacing that loses nothing. */
    bool emptied = history->store.header.power_cut && S_ISREG(current.mode) && !current.size;
    bool between = emptied || (!current.mode && S_ISDIR(from->mode) != S_ISDIR(to->mode));
    if (known && current.mode == to->mode && version_same_content(&current, to) && !S_ISDIR(to->mode))
        return;
    if (known && (between || is_at(&current, from) || is_at(&current, to)))
        changes_put(remaining, step->path, &current, to);
    else
        strv_add(left, step->path);
}

static void find_draft(const struct index *index, const struct change *step, uint64_t token,
                       struct changes *remaining)
{
    struct draft_name name = place_draft_name(token);
    AUTO_FREE char *parent = path_parent(step->path);
    AUTO_FREE char *draft = path_join(parent, name.text);
    const struct node *stray = index_find(index, draft);
    if (stray)
        changes_put(remaining, draft, &stray->version, &(struct version){0});
}

static int resume(struct history *history, const struct record *steps, bool forward, struct error *error)
{
    AUTO_CHANGES struct changes remaining = {0};
    AUTO_STRV struct strv left = {0};
    size_t position = 0;
    for (const struct change *step; (step = table_next(&steps->changes.table, &position));) {
        find_draft(&history->index, step, steps->token, &remaining);
        find_remaining(history, step, forward, &remaining, &left);
    }
    int r = place_steps(&history->store, &history->index, &remaining, steps->token, &left, error);
    refresh_own(history, &remaining);
    if (r == 0)
        r = place_sync(&steps->changes, error);
    report_paths(history, &history->notes, "edited during a restore, and left alone", &left);
    return r;
}

static int roll_back(struct history *history, const struct record *steps, struct error *error)
{
    int r = set_phase(&history->store, JOURNAL_BACKWARD, error);
    if (r == 0)
        r = resume(history, steps, false, error);
    if (r < 0)
        return error_remedy(error, "A restore is half done. Nothing is lost: once the cause is gone, the "
                                   "next run of stile rolls it back");
    return close_journal(&history->store, error);
}

int journal_run(struct history *history, const struct record *record, struct restore_plan *plan,
                struct error *error)
{
    struct store *store = &history->store;
    struct record steps = {.number = record->number, .changes = plan->steps};
    struct error later;
    randombytes_buf(&steps.token, sizeof steps.token);
    int r = set_phase(store, JOURNAL_FORWARD, error);
    if (r < 0)
        return r;
    /* The steps come last, since whoever finds them carries them out. */
    if ((r = durable_sync(history)) < 0 || (r = write_synced(store, JOURNAL_RECORD, record)) < 0 ||
        (r = write_synced(store, JOURNAL_STEPS, &steps)) < 0 || (r = store_sync_fd(store->folder)) < 0) {
        (void)close_journal(store, &later);
        return error_from(error, r, STEP, "%s", store->path);
    }
    r = place_steps(store, &history->index, &plan->steps, steps.token, &plan->left, error);
    refresh_own(history, &plan->steps);
    if (r == 0 && place_sync(&plan->steps, error) == 0 && commit(store, record->number, error) == 0)
        return close_journal(store, error);
    return error_remedy(error, "%s",
                        roll_back(history, &steps, &later) < 0 && later.remedy[0]
                            ? later.remedy
                            : "The files are as they were");
}

int journal_recover(struct history *history, struct error *error)
{
    struct store *store = &history->store;
    AUTO_RECORD struct record steps = {0};
    AUTO_STRV struct strv scanned = {0};
    if (store->header.phase == JOURNAL_NONE)
        return 0;
    int r = record_read(store, JOURNAL_STEPS, &steps);
    if (r == -EBADMSG)
        strv_add(&history->notes,
                 "the journal of an interrupted restore is damaged: run the undo or redo again");
    if (r == -ENOENT || r == -EBADMSG)
        return close_journal(store, error);
    if (r < 0)
        return error_from(error, r, "read the journal", "%s", store->path);
    size_t position = 0;
    for (const struct change *step; (step = table_next(&steps.changes.table, &position));)
        refresh_elsewhere(history, step->path, &scanned);
    bool completed = store->header.phase == JOURNAL_FORWARD && resume(history, &steps, true, error) == 0 &&
                     commit(store, steps.number, error) == 0;
    r = completed ? close_journal(store, error) : roll_back(history, &steps, error);
    if (r == 0)
        strv_format(&history->notes, "an interrupted restore of checkpoint %" PRIu64 " was %s", steps.number,
                    completed ? "completed" : "rolled back");
    return r;
}
