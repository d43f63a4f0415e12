#include <errno.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "history/budget.h"
#include "history/fit.h"
#include "history/state.h"

/* A running job may write through a mapping, which inotify misses. Up to this many paths, a scan is
 * affordable. */
#define SMALL_TREE 2000
/* How often a refresh starts again because a mount or a root changed meanwhile. */
#define ATTEMPTS_MAX 3

static struct scan make_scan(struct history *history)
{
    bool recorded = history->settings.checkpoints;
    for (const struct open_call *call = history->index.calls; call; call = call->next)
        recorded |= (call->flags & CALL_RECORDED) != 0;
    return (struct scan){.index = &history->index,
                         .store = &history->store,
                         .keep = recorded ? KEEP_WORK : KEEP_MARKED,
                         .skipped = &history->skipped,
                         .omissions = &history->omissions};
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

/* Adds the files that may have been written under a name that is gone. */
static void add_written(struct history *history)
{
    size_t position = 0;
    for (const struct node *node; (node = table_next(&history->index.nodes, &position));)
        if (S_ISREG(node->version.mode) && written_includes(&history->watcher.written, node->version.inode))
            strv_add(&history->index.uncopied, node->path);
}

/* Whether a change at the path may mean that a folder which is left out for its size no longer should be. */
static bool affects_omissions(const struct history *history, const char *path)
{
    const struct strv *folders = &history->omissions.folders;
    return folders->count && (text_equal(path_name(path), ".gitignore") ||
                              (strv_has(folders, path) && !index_find(&history->index, path)));
}

/* Returns whether that was enough. */
static bool follow_events(struct history *history, struct scan *scan)
{
    AUTO(table_free_values) struct table dirty = {0};
    enum watcher_news news = watcher_collect(&history->watcher, &dirty);
    bool enough = news != WATCHER_INCOMPLETE;
    if (news == WATCHER_NAMES_GONE)
        add_written(history);
    AUTO_FREE struct dirty **sorted = (struct dirty **)table_sorted(&dirty);
    for (struct dirty **item = sorted; *item; item++) {
        unsigned flags =
            SCAN_REREAD | root_flag(history, (*item)->path) | ((*item)->flags & DIRTY_TREE ? SCAN_TREE : 0);
        enough &= scan_path(scan, (*item)->path, flags);
        enough &= !affects_omissions(history, (*item)->path);
    }
    return enough && examine_direct(history, scan, &dirty) && !scan->new_link && history->watcher.fd >= 0;
}

static void scan_roots(struct history *history, struct scan *scan)
{
    scan->failure = (struct error){0};
    scan->unstored = 0;
    STRV_FOREACH (root, &history->roots) {
        bool reached = scan_path(scan, root, SCAN_TREE | SCAN_ROOT);
        struct version found = index_version(&history->index, root);
        if (!reached) {
            (void)error_set(&scan->failure, EACCES, "make a checkpoint", "cannot reach %s", root);
        } else if (!version_is_folder(&found) && !path_within(root, &history->skipped)) {
            (void)error_set(&scan->failure, ENOENT, "make a checkpoint", "%s is gone, or no longer a folder",
                            root);
            (void)error_remedy(&scan->failure, "Put it back, or start stile where it is now");
        }
    }
    history->scanned = true;
}

/* A step leaves out the files that are still mapped, so it needs no scan for them. */
static bool has_job(const struct history *history)
{
    for (const struct open_call *call = history->index.calls; call; call = call->next)
        if (call->flags & CALL_BACKGROUND &&
            !(call->flags & CALL_STEPPED && call->owner == history->store.owner))
            return true;
    return false;
}

/* Only this process's calls are known to have begun before the paths were replaced. */
static void disown(struct history *history, const struct strv *replaced)
{
    for (struct open_call *call = history->index.calls; call; call = call->next)
        STRV_FOREACH (path, replaced)
            if (call->owner == history->store.owner && !(call->flags & (CALL_STAGED | CALL_POWER_CUT)))
                index_disown(&history->index, call, path);
}

/* Finds what changed, and copies nothing yet. */
static void find_changes(struct history *history, struct scan *scan, bool replaced)
{
    struct watcher *watcher = &history->watcher;
    history->scanned = false;
    bool enough = follow_events(history, scan);
    /* Watches on the old folders would go on reporting under the same paths. */
    if (replaced)
        watcher_stop(watcher);
    if (history->settings.watch && watcher->fd < 0 && !watcher->failure)
        watcher_start(watcher);
    if (!enough || replaced || history->needs_scan ||
        (has_job(history) && history->index.nodes.count <= SMALL_TREE)) {
        /* With the whole tree in sight, what to leave out is decided anew. */
        omissions_free(&history->omissions);
        scan->clears_oversized = scan->keep == KEEP_WORK;
        scan_roots(history, scan);
    }
    strv_free(&history->index.uncopied);
}

/* Files grow while they are copied, and those in folders that their owner closed are copied on sight. */
static void copy_remainder(struct history *history, struct scan *scan)
{
    bool fits = budget_make_room(history, scan->unstored);
    scan->clears_oversized = false;
    if (fits)
        scan_roots(history, scan);
    if (!fits || scan->unstored)
        fit_refuse(history, scan);
}

static void copy_changes(struct history *history, struct scan *scan)
{
    enum keep keep = scan->keep;
    if (!scan->cancelled)
        fit_copies(history, scan);
    scan_copy_pending(scan);
    if (scan->unstored && scan->keep == keep && !scan->cancelled)
        copy_remainder(history, scan);
    scan_finish(scan);
}

void refresh_roots(struct history *history)
{
    AUTO_STRV struct strv omitted = {0};
    struct scan scan;
    strv_add_all(&omitted, &history->omissions.folders);
    bool changed = root_watch_look(&history->root_watch, &history->roots, &history->replaced);
    int attempts = 0;
    do {
        scan = make_scan(history);
        scan.watcher = &history->watcher;
        scan.cancel_fd = &history->cancel_fd;
        scan.defers = true;
        find_changes(history, &scan, changed);
        copy_changes(history, &scan);
    } while (!scan.cancelled && ++attempts < ATTEMPTS_MAX &&
             (changed = root_watch_look(&history->root_watch, &history->roots, &history->replaced)));
    if (scan.cancelled) {
        /* Half a scan must not be stored. The index is read again at the next turn. */
        index_clear(&history->index);
        omissions_free(&history->omissions);
        (void)error_set(&history->failure, ECANCELED, "make a checkpoint", "the call was cancelled");
        return;
    }
    disown(history, &history->replaced);
    strv_free(&history->replaced);
    fit_announce(history, &omitted);
    if (scan.failure.code && !scan.failure.remedy[0])
        (void)error_remedy(&scan.failure, "Make room for %s if its disk is full, or pass --no-checkpoint",
                           history->store.path);
    history->failure = scan.failure;
    history->needs_scan = scan.failure.code;
    if (history->watcher.failure && !history->told_of_watcher) {
        history->told_of_watcher = true;
        strv_format(&history->notes, "each call that may write scans the whole workspace, because %s",
                    history->watcher.failure);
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
    bool reached = scan_path(&scan, root, SCAN_TREE | SCAN_ROOT);
    scan_finish(&scan);
    return reached;
}

void refresh_own(struct history *history, const struct changes *changes)
{
    struct scan scan = make_scan(history);
    scan.own = true;
    AUTO_FREE struct change **sorted = changes_sorted(changes);
    for (struct change **change = sorted; *change; change++)
        history->needs_scan |=
            !scan_path(&scan, (*change)->path, SCAN_REREAD | root_flag(history, (*change)->path));
    scan_finish(&scan);
    history->needs_scan |= scan.failure.code != 0;
}

void refresh_tree(struct history *history, const char *path)
{
    struct scan scan = make_scan(history);
    history->needs_scan |= !scan_path(&scan, path, SCAN_TREE);
    scan_finish(&scan);
    history->needs_scan |= scan.failure.code != 0;
}
