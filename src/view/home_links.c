#include "view/home_links.h"

#include <fcntl.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/nofollow.h"
#include "base/path.h"
#include "base/resolve.h"
#include "base/text.h"
#include "workspace/stored.h"

/* One that leads to a root, or to what the operator named, stays. */
static bool is_wide(const struct workspace *workspace, const struct view_entry *entry)
{
    static const char *const names[] = {".local", ".local/share", ".cache", ".config", NULL};
    const char *inner = entry->kind == VIEW_LINK ? path_beneath(entry->path, workspace->home) : NULL;
    return inner && text_matches_any(inner, names) && !strv_has(&workspace->links, entry->path) &&
           !strv_has(&workspace->way, entry->path);
}

static bool meets_entry(const struct view *view, const char *link, const char *path)
{
    for (const struct view_entry *entry = view->entries; entry < view->entries + view->count; entry++)
        if (path_beneath(entry->path, link) &&
            (path_beneath(entry->path, path) || path_beneath(path, entry->path)))
            return true;
    return false;
}

static void add_parts(const char *link, struct view *view)
{
    AUTO_FREE char *target = resolve_path(link, false, NULL);
    AUTO_STRV struct strv parts = {0};
    for (const struct view_entry *entry = view->entries; target && entry < view->entries + view->count;
         entry++)
        if ((entry->kind == VIEW_LINK || view_kind_shows_host(entry->kind)) &&
            path_beneath(entry->path, target))
            strv_add(&parts, entry->path);
    /* A folder comes before what is in it. */
    strv_sort(&parts);
    STRV_FOREACH (part, &parts) {
        AUTO_FREE char *path = path_clean(link, path_beneath(part, target));
        if (!meets_entry(view, link, path))
            view_add(view, VIEW_LINK, path, part);
    }
}

void home_links_narrow(const struct workspace *workspace, struct view *view)
{
    AUTO_STRV struct strv wide = {0};
    size_t kept = 0;
    for (struct view_entry *entry = view->entries; entry < view->entries + view->count; entry++) {
        if (is_wide(workspace, entry)) {
            strv_add_once(&wide, entry->path);
            free(entry->path);
            free(entry->source);
        } else {
            view->entries[kept++] = *entry;
        }
    }
    view->count = kept;
    STRV_FOREACH (link, &wide)
        add_parts(link, view);
}

void home_links_clear_way(const struct workspace *workspace, const struct view *view)
{
    for (const struct view_entry *entry = view->entries; entry < view->entries + view->count; entry++) {
        const char *inner = entry->kind == VIEW_LINK ? path_beneath(entry->path, workspace->home) : NULL;
        AUTO_FREE char *path = inner && inner[0] ? path_join(STORED_HOME, inner) : NULL;
        AUTO_CLOSE int parent = path ? nofollow_open_parent(workspace->state_lock, path, NULL) : -1;
        struct stat status;
        if (parent >= 0 && fstatat(parent, path_name(path), &status, AT_SYMLINK_NOFOLLOW) == 0 &&
            S_ISDIR(status.st_mode))
            (void)!file_displace(parent, path_name(path));
    }
}
