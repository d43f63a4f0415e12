#include "history/protection.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/nofollow.h"
#include "base/path.h"
#include "base/text.h"
#include "git/dissociate.h"
#include "history/journal.h"
#include "history/objects.h"
#include "history/report.h"
#include "protect/bare.h"
#include "protect/held.h"
#include "protect/judge.h"
#include "protect/protection.h"
#include "protect/vouch.h"

#define STEP "revert a protected path"

bool protection_marks(const void *workspace, const char *path)
{
    return judge_follows(workspace, path);
}

static enum ruling ask_judge(const struct workspace *workspace, const struct change *change,
                             const struct judged_writer *writer)
{
    const struct judged_change judged = {change->path, change->before.mode, change->after.mode,
                                         change->before.flags & VERSION_LEFT_OUT};
    return judge_change(workspace, &judged, writer);
}

bool protection_forbids(const struct workspace *workspace, const struct change *change)
{
    return ask_judge(workspace, change, &(struct judged_writer){&(struct strv){0}}) != RULING_STAYS;
}

/* Returns whether that changed the list. */
static bool replace_list(struct strv *list, struct strv *found)
{
    bool same = list->count == found->count;
    for (size_t i = 0; same && i < list->count; i++)
        same = text_equal(list->items[i], found->items[i]);
    strv_free(list);
    *list = *found;
    return !same;
}

void protection_publish(struct history *history)
{
    struct index *index = &history->index;
    struct findings *findings = &history->findings;
    struct covers covers = {0};
    size_t position = 0;
    if (!index->marks_changed)
        return;
    index->marks_changed = false;
    for (const struct node *node; (node = table_next(&index->marked, &position));)
        if (path_within(node->path, &history->roots) && !path_within(node->path, &history->skipped) &&
            !(node->parent && table_get(&index->marked, node->parent->path)))
            judge_add_cover(history->settings.workspace, node->path, node->version.flags & VERSION_LEFT_OUT,
                            &covers);
    judge_limit_covers(&covers);
    pthread_mutex_lock(&findings->mutex);
    bool changed = replace_list(&findings->protected, &covers.protected);
    changed |= replace_list(&findings->repositories, &covers.repositories);
    findings->generation += changed || !findings->generation;
    pthread_mutex_unlock(&findings->mutex);
}

/* The last resort needs no room on any disk. */
static void rename_blocked(const struct history *history, const struct changes *changes, struct strv *notes)
{
    AUTO_STRV struct strv renamed = {0};
    size_t position = 0;
    for (const struct change *change; (change = table_next(&changes->table, &position));) {
        struct version current = index_version(&history->index, change->path);
        if (!version_has_content(&current) || version_same(&current, &change->before))
            continue;
        AUTO_CLOSE int dir = nofollow_open_parent(AT_FDCWD, change->path, NULL);
        AUTO_FREE char *name =
            xformat("%.200s.%" PRIx64 ".blocked", path_name(change->path), history->store.owner);
        if (dir >= 0 && renameat(dir, path_name(change->path), dir, name) == 0)
            strv_add(&renamed, change->path);
    }
    report_paths(history, notes, "protected, and renamed to end in .blocked", &renamed);
}

/* Reads both sides of a change. False if it is not one that can be held. */
static bool read_sides(struct history *history, const struct change *change, struct held_version *base,
                       struct held_version *edit)
{
    const struct version *before = &change->before;
    base->mode = S_ISLNK(before->mode) ? S_IFLNK : before->mode & (S_IFMT | ACCESSPERMS);
    return (!before->mode || (version_has_content(before) && (before->flags & VERSION_KEPT) &&
                              object_read(&history->store, before, HELD_SIZE_LIMIT, &base->bytes) == 0)) &&
           held_version_read(AT_FDCWD, change->path, edit) == 0 && !held_version_equal(base, edit);
}

/* Takes a path that stays out of the changes to revert, with the new folders above it. */
static void let_stay(struct changes *changes, const char *path)
{
    AUTO_FREE char *parent = path_parent(path);
    const struct change *above = changes_get(changes, parent);
    changes_remove(changes, path);
    if (above && !above->before.mode)
        let_stay(changes, parent);
}

/* Lists the paths that are now held. The user's own versions stay in place, and so remain the call's changes.
 */
static void hold_changes(struct history *history, struct record *record, struct strv *held,
                         struct strv *notes)
{
    const struct workspace *workspace = history->settings.workspace;
    AUTO(quarantine_close) struct quarantine quarantine = {workspace, notes};
    struct changes *changes = &record->changes;
    AUTO_FREE struct change **sorted = changes_sorted(changes);
    AUTO_STRV struct strv own = {0};
    for (struct change **change = sorted; *change; change++) {
        AUTO_HELD_VERSION struct held_version base = {0}, edit = {0};
        const char *path = (*change)->path;
        if (held_was_applied(workspace, path, record->time * NANOSECONDS)) {
            strv_add(&own, path);
            continue;
        }
        if (!read_sides(history, *change, &base, &edit))
            continue;
        /* Through a second name, a later call could change the file. */
        if (edit.mode && !((*change)->after.flags & VERSION_LINKED) &&
            held_is_vouched(workspace, path, &edit)) {
            vouch_remember(workspace, path, &base);
            (void)!held_drop(workspace, path, &edit);
            strv_add(&own, path);
        } else if (held_put(&quarantine, &(struct held_change){path, &base, &base, &edit}) == 0) {
            strv_add(held, path);
        }
    }
    STRV_FOREACH (path, &own)
        let_stay(changes, path);
}

/* Whether the path is held, or is a folder that came or went with one that is. */
static bool is_held(const struct change *change, const struct strv *held)
{
    STRV_FOREACH (path, held)
        if (path_beneath(path, change->path) &&
            (text_equal(path, change->path) || !change->before.mode || !change->after.mode))
            return true;
    return false;
}

static int revert(struct history *history, struct record *record, const struct strv *held, struct strv *notes,
                  struct error *error)
{
    AUTO_RESTORE struct restore_plan plan = {.force = true};
    AUTO_STRV struct strv paths = {0};
    size_t position = 0;
    for (const struct change *change; (change = table_next(&record->changes.table, &position));)
        if (!is_held(change, held))
            strv_add(&paths, change->path);
    int r = record_take_number(&history->store, record);
    if (r < 0)
        r = error_from(error, r, STEP, "%s", history->store.path);
    if (r == 0)
        r = restore_plan(history, record, &plan, error);
    if (r == 0)
        r = journal_run(history, record, &plan, error);
    if (r == 0 && plan.left.count)
        r = error_set(error, EIO, STEP, "%s could not be put back", plan.left.items[0]);
    if (r < 0) {
        rename_blocked(history, &record->changes, notes);
        return r;
    }
    held_note(held, notes);
    /* What is held is applied in one way only. */
    if (!paths.count)
        record_remove(&history->store, record->number);
    AUTO_FREE char *what =
        xformat("protected paths changed during the call and were reverted (the operator can review that "
                "with `stile changes %" PRIu64 "` and allow it with `stile redo %" PRIu64 "`)",
                record->number, record->number);
    report_paths(history, notes, what, &paths);
    return 0;
}

static int settle_bare(struct history *history, const struct open_call *call, const struct history_call *own,
                       struct strv *notes, struct error *error)
{
    const struct workspace *workspace = history->settings.workspace;
    AUTO_CLEANUP struct cleanup seen = {0};
    AUTO_CHANGES struct changes parts = {0};
    size_t position = 0;
    for (const struct change *change; (change = table_next(&call->seen.table, &position));) {
        if (!change->after.mode || (own && path_within(change->path, &own->covered)))
            continue;
        AUTO_FREE char *head = bare_head_of(change->path), *borrower = git_borrower_of(change->path);
        if (borrower)
            strv_add(&seen.of[CLEANUP_BORROWER], borrower);
        else if (head &&
                 (index_version(&history->index, head).mode || bare_is_at_stake(workspace, change->path)))
            strv_add_once(&seen.of[CLEANUP_BARE_TOUCHED], head);
        else if (!change->before.mode && bare_may_be_head(workspace, change->path))
            strv_add(&seen.of[CLEANUP_BARE_MADE], change->path);
        else
            continue;
        changes_put(&parts, change->path, &change->before, &change->after);
    }
    if (!changes_count(&parts))
        return 0;
    int r = protection_settle_bare(workspace, &seen, own ? own->began : (call->time - 1) * NANOSECONDS, notes,
                                   error);
    refresh_own(history, &parts);
    STRV_FOREACH (borrower, &seen.of[CLEANUP_BORROWER]) {
        AUTO_FREE char *objects = path_join(borrower, "objects");
        refresh_tree(history, objects);
    }
    return r;
}

int protection_enforce(struct history *history, const struct open_call *call, const struct history_call *own,
                       struct strv *notes, struct error *error)
{
    const struct workspace *workspace = history->settings.workspace;
    const struct judged_writer writer = {own ? &own->covered : NULL, own && own->git_write,
                                         !call->met_call && !call->met_job &&
                                             !(call->flags & CALL_BACKGROUND)};
    AUTO_CHANGES struct changes repositories = {0};
    AUTO_STRV struct strv staying = {0}, going = {0}, held = {0};
    AUTO_RECORD struct record record = {.state = RECORD_REVERTED, .time = call->time};
    size_t position = 0;
    for (const struct change *change; (change = table_next(&call->seen.table, &position));) {
        enum ruling ruling = ask_judge(workspace, change, &writer);
        if (ruling == RULING_ADOPT || ruling == RULING_REMOVE)
            strv_add(ruling == RULING_ADOPT ? &staying : &going, change->path);
        if (ruling != RULING_STAYS)
            changes_put(ruling == RULING_REVERT ? &record.changes : &repositories, change->path,
                        &change->before, &change->after);
    }
    int adopted = settle_bare(history, call, own, notes, error);
    if (changes_count(&repositories)) {
        adopted = protection_settle_repositories(workspace, &staying, &going, notes, error) ?: adopted;
        refresh_own(history, &repositories);
    }
    hold_changes(history, &record, &held, notes);
    if (!changes_count(&record.changes))
        return adopted;
    record.call = xstrdup(call->id);
    record.summary = xstrdup(call->summary);
    int r = revert(history, &record, &held, notes, error);
    return r < 0 ? r : adopted;
}
