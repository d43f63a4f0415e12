#include "history/fit.h"

#include <errno.h>
#include <string.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/size.h"
#include "base/text.h"
#include "history/budget.h"
#include "history/ignore.h"
#include "history/leftout.h"
#include "history/objects.h"
#include "history/report.h"

#define LARGEST_NAMED 5
/* Rules that ignore this name in a folder ignore its whole content, apart from their exceptions. */
#define ANY_NAME "\x01"

struct weighed {
    const struct node *node;
    uint64_t bytes;
    struct strv spared; /* what git does not ignore in it */
};

struct weighing {
    const struct history *history;
    struct ignore_rules rules;
    struct weighed *items;
    size_t count;
};

/* What the copies of all that is at and beneath the node take. */
static uint64_t weigh(const struct history *history, const struct node *node)
{
    const struct version *version = &node->version;
    if ((version->flags & VERSION_LEFT_OUT) || path_within(node->path, &history->skipped))
        return 0;
    if (version_has_content(version))
        return version->size > KEPT_FILE_MAX || omissions_cover(&history->omissions, node->path)
                   ? 0
                   : object_cost(version->size) + SCAN_ENTRY_COST;
    uint64_t bytes = 0;
    for (const struct node *child = node->child; child; child = child->next)
        bytes += weigh(history, child);
    return bytes;
}

static void add_weighed(struct weighing *weighing, struct weighed item)
{
    if (!item.bytes) {
        strv_free(&item.spared);
        return;
    }
    weighing->items = xresize(weighing->items, weighing->count + 1, sizeof *weighing->items);
    weighing->items[weighing->count++] = item;
}

static int compare_weights(const void *left, const void *right)
{
    const struct weighed *one = left, *other = right;
    if (one->bytes == other->bytes)
        return strcmp(one->node->path, other->node->path);
    return one->bytes > other->bytes ? -1 : 1;
}

static void sort_largest_first(struct weighing *weighing)
{
    if (weighing->count)
        qsort(weighing->items, weighing->count, sizeof *weighing->items, compare_weights);
}

static void weighing_free(struct weighing *weighing)
{
    for (size_t i = 0; i < weighing->count; i++)
        strv_free(&weighing->items[i].spared);
    free(weighing->items);
    ignore_free(&weighing->rules);
}

/* A root is never left out as a whole, whatever its rules say. */
static void find_ignored(struct weighing *weighing, const struct node *folder, bool root)
{
    const struct history *history = weighing->history;
    struct ignore_rules outer = weighing->rules;
    ignore_enter(&weighing->rules, folder->path, history->settings.workspace->home);
    AUTO_FREE char *any = path_join(folder->path, ANY_NAME);
    bool emptied = !root && ignore_matches(&weighing->rules, any, false);
    struct weighed content = {folder};
    for (const struct node *child = folder->child; child; child = child->next) {
        bool is_folder = version_is_folder(&child->version);
        if ((!is_folder && !emptied) || (child->version.flags & VERSION_LEFT_OUT) ||
            path_within(child->path, &history->skipped))
            continue;
        bool ignored = ignore_matches(&weighing->rules, child->path, is_folder);
        if (ignored && emptied)
            content.bytes += weigh(history, child);
        else if (ignored)
            add_weighed(weighing, (struct weighed){child, weigh(history, child)});
        else if (is_folder)
            find_ignored(weighing, child, false);
        if (!ignored && emptied)
            strv_add(&content.spared, child->path);
    }
    add_weighed(weighing, content);
    ignore_leave(&weighing->rules, &outer);
}

/* Returns false, and leaves nothing out, if all ignored folders together are less than `excess`. */
static bool leave_out(struct history *history, uint64_t excess)
{
    AUTO(weighing_free) struct weighing weighing = {history};
    STRV_FOREACH (root, &history->roots) {
        const struct node *node = index_find(&history->index, root);
        ignore_free(&weighing.rules);
        ignore_enter_parents(&weighing.rules, root, history->settings.workspace->home);
        if (node)
            find_ignored(&weighing, node, true);
    }
    sort_largest_first(&weighing);
    size_t count = 0;
    uint64_t freed = 0;
    while (count < weighing.count && freed < excess)
        freed += weighing.items[count++].bytes;
    for (size_t i = 0; i < count && freed >= excess; i++) {
        strv_add_once(&history->omissions.folders, weighing.items[i].node->path);
        strv_add_all(&history->omissions.spared, &weighing.items[i].spared);
    }
    return freed >= excess;
}

void fit_refuse(const struct history *history, struct scan *scan)
{
    AUTO(weighing_free) struct weighing weighing = {history};
    AUTO_BUF struct buf largest = {0};
    STRV_FOREACH (root, &history->roots) {
        const struct node *node = index_find(&history->index, root);
        for (const struct node *child = node ? node->child : NULL; child; child = child->next)
            add_weighed(&weighing, (struct weighed){child, weigh(history, child)});
    }
    sort_largest_first(&weighing);
    for (size_t i = 0; i < weighing.count && i < LARGEST_NAMED; i++) {
        AUTO_FREE char *path =
            text_visible(report_path(history->settings.workspace, weighing.items[i].node->path));
        struct size_text size = size_format(weighing.items[i].bytes);
        buf_format(&largest, "%s%s (%s)", i ? ", " : "; the largest are ", path, size.text);
    }
    struct size_text budget = size_format(history->store.budget);
    (void)error_set(&scan->failure, EDQUOT, "make a checkpoint",
                    "the workspace's files do not fit the checkpoint budget of %s%s", budget.text,
                    buf_text(&largest));
    (void)error_remedy(&scan->failure,
                       "Name large folders in .gitignore or with --hide, raise checkpoint_budget in "
                       "the policy, or pass --no-checkpoint");
}

void fit_copies(struct history *history, struct scan *scan)
{
    struct store *store = &history->store;
    bool whole_tree = scan->keep == KEEP_WORK;
    store->reserved = whole_tree ? budget_overhead(history) : 0;
    if (store_has_room(store, scan_pending_bytes(scan)))
        return;
    scan_note_pending(scan);
    store->reserved = whole_tree ? budget_overhead(history) : 0;
    /* Equal files share a copy, so leaving a folder out can free less than it weighs. */
    for (;;) {
        uint64_t needed = budget_needed(history) + store->reserved + scan_pending_bytes(scan);
        if (needed <= store->budget || !whole_tree || !leave_out(history, needed - store->budget))
            break;
        scan_filter_pending(scan);
    }
    uint64_t wanted = scan_pending_bytes(scan);
    if (store_has_room(store, wanted) || budget_make_room(history, wanted))
        return;
    fit_refuse(history, scan);
    scan->keep = KEEP_MARKED;
    scan_filter_pending(scan);
}

void fit_announce(struct history *history, const struct strv *earlier)
{
    AUTO_STRV struct strv fresh = {0};
    STRV_FOREACH (path, &history->omissions.folders) {
        struct version version = index_version(&history->index, path);
        version.flags |= VERSION_OVERSIZED;
        if (version_is_folder(&version))
            index_set(&history->index, path, &version, true);
        if (!strv_has(earlier, path))
            strv_add(&fresh, path);
    }
    struct size_text budget = size_format(history->store.budget);
    AUTO_FREE char *what =
        xformat("to fit the checkpoint budget of %s, these folders, which git ignores, are left "
                "out, and changes in them cannot be undone",
                budget.text);
    report_paths(history, &history->notes, what, &fresh);
}
