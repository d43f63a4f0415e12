#include "history/report.h"

#include <string.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "history/leftout.h"

#define NAMED_MAX 8
/* A model may have to read the list, and one `npm install` makes tens of thousands of files. */
#define LISTED_LEFT_OUT_MAX 500

const char *report_path(const struct workspace *workspace, const char *path)
{
    const char *relative = path_beneath(path, workspace->path);
    return !relative ? path : relative[0] ? relative : ".";
}

void report_list(const struct history *history, struct strv *paths, struct strv *into)
{
    strv_sort(paths);
    STRV_FOREACH (path, paths)
        strv_add(into, report_path(history->settings.workspace, path));
}

void report_paths(const struct history *history, struct strv *notes, const char *what, struct strv *paths)
{
    struct buf note = {0};
    if (!paths->count)
        return;
    strv_sort(paths);
    buf_add_text(&note, what);
    for (size_t i = 0; i < paths->count && i < NAMED_MAX; i++) {
        const char *path = report_path(history->settings.workspace, paths->items[i]);
        buf_add_text(&note, i ? ", " : ": ");
        text_add_visible(&note, path, strlen(path));
    }
    if (paths->count > NAMED_MAX)
        buf_format(&note, " and %zu more", paths->count - NAMED_MAX);
    strv_add_owned(notes, buf_take(&note));
}

static bool is_left_out(const struct change *change)
{
    return (change->before.flags | change->after.flags) & VERSION_LEFT_OUT;
}

static void add_sorted_once(struct strv *into, struct strv *paths)
{
    strv_sort(paths);
    for (size_t i = 0; i < paths->count; i++)
        if (i == 0 || !text_equal(paths->items[i], paths->items[i - 1]))
            strv_add(into, paths->items[i]);
}

/* The left-out folder that holds the path, or the path itself. To be freed. */
static char *left_out_top(const struct history *history, const struct changes *changes, const char *path)
{
    char *top = xstrdup(path);
    for (;;) {
        AUTO_FREE char *parent = path_parent(top);
        const struct change *change = changes_get(changes, parent);
        if (!parent[1] ||
            !(change ? is_left_out(change) : index_version(&history->index, parent).flags & VERSION_LEFT_OUT))
            return top;
        free(top);
        top = TAKE(parent);
    }
}

void report_changes(const struct history *history, const struct changes *changes, const struct strv *earlier,
                    struct history_report *report)
{
    const struct workspace *workspace = history->settings.workspace;
    AUTO_STRV struct strv listed = {0}, lost = {0}, lost_once = {0};
    size_t position = 0, generated = 0;
    for (const struct change *change; (change = table_next(&changes->table, &position));)
        generated += is_left_out(change);
    position = 0;
    for (const struct change *change; (change = table_next(&changes->table, &position));) {
        AUTO_FREE char *top = is_left_out(change) ? left_out_top(history, changes, change->path) : NULL;
        strv_add(&listed,
                 report_path(workspace, top && generated > LISTED_LEFT_OUT_MAX ? top : change->path));
        if ((!version_is_restorable(&change->before) &&
             !version_same_content(&change->before, &change->after)) ||
            change_is_unverifiable(change))
            strv_add(&lost, top ? top : change->path);
    }
    for (size_t i = 0; earlier && i < earlier->count; i++)
        strv_add(&listed, report_path(workspace, earlier->items[i]));
    add_sorted_once(&report->changed, &listed);
    add_sorted_once(&lost_once, &lost);
    report_paths(history, &report->notes,
                 "changed, but left out of checkpoints, so the earlier content has no copy", &lost_once);
    if (generated > LISTED_LEFT_OUT_MAX) {
        report->complete = false;
        strv_format(&report->notes,
                    "%zu paths changed in dependency or build folders; `changed` names only those folders",
                    generated);
    }
}

void report_left_out(const struct history *history, struct strv *paths)
{
    size_t position = 0;
    for (const struct node *node; (node = table_next(&history->index.nodes, &position));) {
        const struct version *version = &node->version;
        bool omitted = (version->flags & (VERSION_LEFT_OUT | VERSION_UNLISTED | VERSION_OVERSIZED)) ||
                       (version_has_content(version) && version->size > KEPT_FILE_MAX);
        if (omitted && node->parent && !(node->parent->version.flags & VERSION_LEFT_OUT) &&
            path_within(node->path, &history->roots))
            strv_add(paths, node->path);
    }
}
