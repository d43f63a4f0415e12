#include "history/protection.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/handle.h"
#include "base/path.h"
#include "base/text.h"
#include "history/journal.h"
#include "history/report.h"
#include "protect/match.h"
#include "protect/protection.h"

#define STEP "revert a protected path"

bool protection_marks(const void *workspace, const char *path)
{
    return protect_matches(workspace, path);
}

/* Packages ship editor and hook settings by accident, and a mount over one would stop `rm -r node_modules`.
 * So these may be deleted, and any other change to them is reverted. */
static bool is_disposable(const struct workspace *workspace, const char *path, const struct version *version)
{
    return (version->flags & VERSION_LEFT_OUT) && !protect_by_policy(workspace, path);
}

bool protection_forbids(const struct workspace *workspace, const struct change *change)
{
    if (!change->after.mode && is_disposable(workspace, change->path, &change->before))
        return false;
    /* A link called .vscode would give the protected names beneath it to any folder. */
    return protect_matches(workspace, change->path) ||
           protect_redirects(workspace, change->path, change->after.mode);
}

static size_t depth(const char *path)
{
    size_t slashes = 0;
    for (; *path; path++)
        slashes += *path == '/';
    return slashes;
}

static int compare_depth(const void *left, const void *right)
{
    const char *first = *(char *const *)left, *second = *(char *const *)right;
    return depth(first) == depth(second) ? strcmp(first, second) : depth(first) < depth(second) ? -1 : 1;
}

static void keep_shallowest(struct strv *paths, size_t limit)
{
    if (paths->count)
        qsort(paths->items, paths->count, sizeof *paths->items, compare_depth);
    while (paths->count > limit) {
        paths->count--;
        free(TAKE(paths->items[paths->count]));
    }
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
    struct strv protected = {0}, repositories = {0};
    size_t position = 0;
    if (!index->marks_changed)
        return;
    index->marks_changed = false;
    for (const struct node *node; (node = table_next(&index->marked, &position));) {
        if (!path_within(node->path, &history->roots) || path_within(node->path, &history->skipped) ||
            (node->parent && table_get(&index->marked, node->parent->path)) ||
            is_disposable(history->settings.workspace, node->path, &node->version))
            continue;
        if (!(node->version.flags & VERSION_REPOSITORY))
            strv_add(&protected, node->path);
        else if (node->parent && !strv_has(&history->settings.workspace->roots, node->parent->path))
            strv_add(&repositories, node->parent->path);
    }
    keep_shallowest(&protected, COVERED_MAX);
    /* What is inside a .git cannot be put back afterwards, so every one needs its cover. */
    keep_shallowest(&repositories, SIZE_MAX);
    pthread_mutex_lock(&findings->mutex);
    bool changed = replace_list(&findings->protected, &protected);
    changed |= replace_list(&findings->repositories, &repositories);
    findings->generation += changed;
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
        AUTO_CLOSE int dir = handle_parent(change->path);
        AUTO_FREE char *name =
            xformat("%.200s.%" PRIx64 ".blocked", path_name(change->path), history->store.owner);
        if (dir >= 0 && renameat(dir, path_name(change->path), dir, name) == 0)
            strv_add(&renamed, change->path);
    }
    report_paths(history, notes, "protected, and renamed to end in .blocked", &renamed);
}

static int revert(struct history *history, struct record *record, struct strv *notes, struct error *error)
{
    AUTO_RESTORE struct restore_plan plan = {.force = true};
    AUTO_STRV struct strv paths = {0};
    size_t position = 0;
    for (const struct change *change; (change = table_next(&record->changes.table, &position));)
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
    AUTO_FREE char *what =
        xformat("protected paths changed during the call and were reverted (the operator can review that "
                "with `stile changes %" PRIu64 "` and allow it with `stile redo %" PRIu64 "`)",
                record->number, record->number);
    report_paths(history, notes, what, &paths);
    return 0;
}

static int adopt(struct history *history, const struct changes *repositories, bool may_stay,
                 struct strv *notes, struct error *error)
{
    int result = 0;
    size_t position = 0;
    for (const struct change *change; (change = table_next(&repositories->table, &position));) {
        AUTO_FREE char *tree = path_parent(change->path);
        int r = protection_adopt_repository(history->settings.workspace, tree, may_stay, notes, error);
        result = r < 0 ? r : result;
    }
    refresh_own(history, repositories);
    return result;
}

int protection_enforce(struct history *history, const struct open_call *call, const struct history_call *own,
                       struct strv *notes, struct error *error)
{
    AUTO_CHANGES struct changes repositories = {0};
    AUTO_RECORD struct record record = {.state = RECORD_REVERTED, .time = call->time};
    size_t position = 0;
    for (const struct change *change; (change = table_next(&call->seen.table, &position));) {
        /* What a mount covered, someone else has changed. */
        if (own ? path_within(change->path, &own->covered) != NULL : change->before.mode != 0)
            continue;
        if (change->after.flags & VERSION_REPOSITORY)
            changes_put(&repositories, change->path, &change->before, &change->after);
        else if (protection_forbids(history->settings.workspace, change))
            changes_put(&record.changes, change->path, &change->before, &change->after);
    }
    /* A repository that may be someone else's work is made harmless, but not taken away. */
    bool may_stay =
        !own || own->git_write || call->met_call || call->met_job || (call->flags & CALL_BACKGROUND);
    int adopted = changes_count(&repositories) ? adopt(history, &repositories, may_stay, notes, error) : 0;
    if (!changes_count(&record.changes))
        return adopted;
    record.call = xstrdup(call->id);
    record.summary = xstrdup(call->summary);
    int r = revert(history, &record, notes, error);
    return r < 0 ? r : adopted;
}
