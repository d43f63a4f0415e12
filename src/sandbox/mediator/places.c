#include "sandbox/mediator/mediator.h"

#include "base/path.h"

static bool holds_any(const char *folder, const struct strv *paths)
{
    STRV_FOREACH (path, paths)
        if (path_beneath(path, folder))
            return true;
    return false;
}

bool write_places_find(const struct view *view, const struct strv *roots, struct write_places *places)
{
    strv_split(&places->direct, "/dev:/proc", ':');
    strv_add_all(&places->served, roots);
    for (const struct view_entry *entry = view->entries; entry < view->entries + view->count; entry++) {
        /* The second is a private git folder. */
        bool is_private = view_traits(entry->kind)->inside == INSIDE_WRITABLE ||
                          (entry->kind == VIEW_WRITE && entry->source);
        if (is_private && view_find(view, entry->path) == entry)
            strv_add_once(entry->kind != VIEW_WRITE && holds_any(entry->path, roots) ? &places->served
                                                                                     : &places->direct,
                          entry->path);
    }
    return !holds_any("/dev", roots);
}

void write_places_free(struct write_places *places)
{
    strv_free(&places->direct);
    strv_free(&places->served);
}
