#include "model/view.h"

#include <string.h>

#include "base/alloc.h"
#include "base/path.h"

void view_add(struct view *view, enum view_kind kind, const char *path, const char *source)
{
    if (view->count % 64 == 0)
        view->entries = xresize(view->entries, view->count + 64, sizeof *view->entries);
    view->entries[view->count++] = (struct view_entry){kind, xstrdup(path), source ? xstrdup(source) : NULL};
}

void view_add_all(struct view *view, const struct view *more)
{
    for (size_t i = 0; i < more->count; i++) {
        view_add(view, more->entries[i].kind, more->entries[i].path, more->entries[i].source);
        view->entries[view->count - 1].is_system = more->entries[i].is_system;
    }
}

void view_free(struct view *view)
{
    for (size_t i = 0; i < view->count; i++) {
        free(view->entries[i].path);
        free(view->entries[i].source);
    }
    free(view->entries);
    *view = (struct view){0};
}

bool view_kind_shows_host(enum view_kind kind)
{
    return kind == VIEW_SYSTEM_FILE || kind == VIEW_SYSTEM_FOLDER ||
           (kind >= VIEW_TOOLCHAIN && kind != VIEW_HIDE);
}

const struct view_entry *view_find(const struct view *view, const char *path)
{
    const struct view_entry *found = NULL;
    for (size_t i = 0; i < view->count; i++) {
        const struct view_entry *entry = &view->entries[i];
        if (entry->kind == VIEW_PIN || !path_beneath(path, entry->path))
            continue;
        if (entry->kind == VIEW_HIDE)
            return entry;
        size_t length = strlen(entry->path), best = found ? strlen(found->path) : 0;
        if (!found || length > best || (length == best && entry->kind > found->kind))
            found = entry;
    }
    return found;
}
