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

void view_extend_file(struct view *view, const char *path, const char *text)
{
    for (struct view_entry *entry = view->entries; entry < view->entries + view->count; entry++) {
        if (entry->kind != VIEW_FILE || strcmp(entry->path, path) != 0)
            continue;
        AUTO_FREE char *before = entry->source;
        entry->source = xformat("%s%s", before, text);
    }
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

const struct view_traits *view_traits(enum view_kind kind)
{
    static const struct view_traits traits[] = {
        [VIEW_SEALED] = {0, INSIDE_OWN, IN_HOST_DROPPED},
        [VIEW_SYSTEM_FILE] = {1, INSIDE_HOST, IN_HOST_DROPPED},
        [VIEW_SYSTEM_FOLDER] = {2, INSIDE_HOST, IN_HOST_DROPPED},
        [VIEW_LINK] = {3, INSIDE_CLOSED, IN_HOST_DROPPED},
        [VIEW_SEED] = {4, INSIDE_CLOSED, IN_HOST_DROPPED},
        [VIEW_FILE] = {5, INSIDE_CLOSED, IN_HOST_DROPPED},
        [VIEW_DEVICE] = {6, INSIDE_CLOSED, IN_HOST_DROPPED},
        [VIEW_PROC] = {7, INSIDE_CLOSED, IN_HOST_ON_FOLDER},
        [VIEW_PTS] = {8, INSIDE_CLOSED, IN_HOST_ON_FOLDER},
        [VIEW_SHARED] = {9, INSIDE_WRITABLE, IN_HOST_ON_FOLDER},
        [VIEW_DISPOSABLE_HOME] = {10, INSIDE_WRITABLE, IN_HOST_ON_FOLDER, .is_home = true},
        [VIEW_HOME] = {11, INSIDE_WRITABLE, IN_HOST_ON_FOLDER, .host_writable = true, .is_home = true},
        [VIEW_SCRATCH] = {12, INSIDE_WRITABLE, IN_HOST_APPLIED},
        [VIEW_TOOLCHAIN] = {13, INSIDE_HOST, IN_HOST_DROPPED, .by_request = true},
        [VIEW_CACHE] = {14, INSIDE_HOST, IN_HOST_APPLIED, .is_layered = true},
        [VIEW_PIN] = {15, INSIDE_HOST, IN_HOST_ONLY, .by_request = true},
        [VIEW_READ] = {16, INSIDE_HOST, IN_HOST_APPLIED, .by_request = true},
        [VIEW_WRITE] = {17, INSIDE_HOST, IN_HOST_APPLIED, .host_writable = true, .by_request = true},
        [VIEW_OVERLAY] = {18, INSIDE_HOST, IN_HOST_APPLIED, .host_writable = true, .by_request = true},
        [VIEW_PROTECT] = {19, INSIDE_HOST, IN_HOST_ONLY, .by_request = true},
        [VIEW_SESSION] = {20, INSIDE_HOST, IN_HOST_APPLIED},
        [VIEW_HIDE] = {21, INSIDE_CLOSED, IN_HOST_ONLY},
        [VIEW_MIRROR] = {22, INSIDE_CLOSED, IN_HOST_DROPPED},
    };
    return &traits[kind];
}

bool view_kind_shows_host(enum view_kind kind)
{
    return view_traits(kind)->inside == INSIDE_HOST;
}

const struct view_entry *view_find(const struct view *view, const char *path)
{
    const struct view_entry *found = NULL;
    for (size_t i = 0; i < view->count; i++) {
        const struct view_entry *entry = &view->entries[i];
        if (entry->kind == VIEW_PIN || entry->kind == VIEW_SEED || !path_beneath(path, entry->path))
            continue;
        if (entry->kind == VIEW_HIDE)
            return entry;
        size_t length = strlen(entry->path), best = found ? strlen(found->path) : 0;
        if (!found || length > best ||
            (length == best && view_traits(entry->kind)->precedence > view_traits(found->kind)->precedence))
            found = entry;
    }
    return found;
}

bool view_has(const struct view *view, enum view_kind kind)
{
    for (size_t i = 0; i < view->count; i++)
        if (view->entries[i].kind == kind)
            return true;
    return false;
}
