#include <errno.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/size.h"
#include "history/budget.h"
#include "history/state.h"

/* A running job may write through a mapping, which inotify misses. Up to this many paths, a scan is
 * affordable. */
#define SMALL_TREE 2000

static struct scan make_scan(struct history *history)
{
    bool recorded = history->settings.checkpoints;
    for (const struct open_call *call = history->index.calls; call; call = call->next)
        recorded |= (call->flags & CALL_RECORDED) != 0;
    return (struct scan){.index = &history->index,
                         .store = &history->store,
                         .keep = recorded ? KEEP_WORK : KEEP_MARKED,
                         .skipped = &history->skipped};
}

static unsigned root_flag(const struct history *history, const char *path)
{
    return strv_has(&history->roots, path) ? SCAN_ROOT : 0;
}

/* Looks at the files that may have changed, or lost their copy, without an event. */
static bool examine_direct(struct history *history, struct scan *scan, const struct table *dirty)
{
    struct strv *paths = &history->index.uncopied;
    size_t position = 0;
    for (const struct node *node; (node = table_next(&history->index.direct, &position));)
        strv_add(paths, node->path);
    bool reached = true;
    STRV_FOREACH (path, paths)
        if (path_within(path, &history->roots) && !table_get(dirty, path))
            reached &= scan_path(scan, path, 0);
    return reached;
}

/* Returns whether that was enough. */
static bool follow_events(struct history *history, struct scan *scan)
{
    AUTO(table_free_values) struct table dirty = {0};
    bool enough = watcher_collect(&history->watcher, &dirty);
    AUTO_FREE struct dirty **sorted = (struct dirty **)table_sorted(&dirty);
    for (struct dirty **item = sorted; *item; item++) {
        unsigned flags =
            SCAN_REREAD | root_flag(history, (*item)->path) | ((*item)->flags & DIRTY_TREE ? SCAN_TREE : 0);
        enough &= scan_path(scan, (*item)->path, flags);
    }
    return enough && examine_direct(history, scan, &dirty) && !scan->new_link && history->watcher.fd >= 0;
}

static void scan_roots(struct history *history, struct scan *scan)
{
    scan->failure = (struct error){0};
    scan->unstored = 0;
    STRV_FOREACH (root, &history->roots)
        if (!scan_path(scan, root, SCAN_TREE | SCAN_ROOT))
            (void)error_set(&scan->failure, EACCES, "make a checkpoint", "cannot reach %s", root);
    history->scanned = true;
}

static bool has_job(const struct history *history)
{
    for (const struct open_call *call = history->index.calls; call; call = call->next)
        if (call->flags & CALL_BACKGROUND)
            return true;
    return false;
}

static void fit_budget(struct history *history, struct scan *scan)
{
    if (!scan->unstored && history->store.header.used <= history->store.budget)
        return;
    bool fits = budget_make_room(history, scan->unstored);
    if (fits && scan->unstored)
        scan_roots(history, scan);
    if (fits && !scan->unstored)
        return;
    struct size_text budget = size_format(history->store.budget);
    (void)error_set(&scan->failure, EDQUOT, "make a checkpoint",
                    "the workspace's files do not fit the checkpoint budget of %s", budget.text);
    (void)error_remedy(
        &scan->failure,
        "Raise checkpoint_budget in the policy, leave folders out with --hide, or pass --no-checkpoint");
}

void refresh_roots(struct history *history)
{
    struct watcher *watcher = &history->watcher;
    struct scan scan = make_scan(history);
    scan.watcher = watcher;
    if (history->settings.watch && watcher->fd < 0 && !watcher->failure)
        watcher_start(watcher);
    history->scanned = false;
    if (!follow_events(history, &scan) || history->needs_scan ||
        (has_job(history) && history->index.nodes.count <= SMALL_TREE))
        scan_roots(history, &scan);
    strv_free(&history->index.uncopied);
    fit_budget(history, &scan);
    if (scan.failure.code && !scan.failure.remedy[0])
        (void)error_remedy(&scan.failure, "Make room for %s if its disk is full, or pass --no-checkpoint",
                           history->store.path);
    history->failure = scan.failure;
    history->needs_scan = scan.failure.code;
    if (watcher->failure && !history->told_of_watcher) {
        history->told_of_watcher = true;
        strv_format(&history->notes, "each call that may write scans the whole workspace, because %s",
                    watcher->failure);
    }
}

bool refresh_elsewhere(struct history *history, const char *path, struct strv *done)
{
    if (path_within(path, &history->roots) || path_within(path, done))
        return true;
    AUTO_FREE char *root = NULL;
    AUTO_FREE char *above = xstrdup(path);
    while (above[1]) {
        AUTO_FREE char *current = above;
        above = path_parent(current);
        if (index_find(&history->index, current)) {
            free(root);
            root = TAKE(current);
        }
    }
    if (!root)
        return false;
    struct scan scan = make_scan(history);
    strv_add(done, root);
    return scan_path(&scan, root, SCAN_TREE | SCAN_ROOT);
}

void refresh_own(struct history *history, const struct changes *changes)
{
    struct scan scan = make_scan(history);
    scan.own = true;
    AUTO_FREE struct change **sorted = changes_sorted(changes);
    for (struct change **change = sorted; *change; change++)
        history->needs_scan |=
            !scan_path(&scan, (*change)->path, SCAN_REREAD | root_flag(history, (*change)->path));
    history->needs_scan |= scan.failure.code != 0;
}
