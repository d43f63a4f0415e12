#include "sandbox/mediator/request.h"

#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/nofollow.h"
#include "base/path.h"

bool write_places_find(const struct view *view, const struct strv *roots, const struct strv *writable,
                       struct write_places *places)
{
    strv_split(&places->direct, "/dev:/proc", ':');
    strv_add_all(&places->roots, roots);
    strv_add_all(&places->writable, writable);
    for (const struct view_entry *entry = view->entries; entry < view->entries + view->count; entry++) {
        if (entry->kind == VIEW_MIRROR)
            places->mirror = entry;
        /* The second is a private git folder. */
        bool is_private = view_traits(entry->kind)->inside == INSIDE_WRITABLE ||
                          view_traits(entry->kind)->is_layered ||
                          (entry->kind == VIEW_WRITE && entry->source);
        if (is_private && view_find(view, entry->path) == entry)
            strv_add_once(entry->kind != VIEW_WRITE && path_holds_any(entry->path, roots) ? &places->holders
                                                                                          : &places->direct,
                          entry->path);
    }
    return !path_holds_any("/dev", roots);
}

void write_places_free(struct write_places *places)
{
    strv_free(&places->direct);
    strv_free(&places->roots);
    strv_free(&places->writable);
    strv_free(&places->holders);
}

static bool is_hosts(int fd, const char *path)
{
    struct identity shown, host;
    return identity_read(fd, "", &shown) == 0 && identity_read(AT_FDCWD, path, &host) == 0 &&
           identity_same(&shown, &host);
}

struct served_place *served_places_open(const struct mediator_settings *settings)
{
    const struct strv *roots = &settings->places->roots, *holders = &settings->places->holders;
    struct served_place *places = xalloc((roots->count + holders->count + 1) * sizeof *places);
    for (size_t i = 0; i < roots->count + holders->count; i++) {
        bool is_root = i < roots->count;
        const char *path = is_root ? roots->items[i] : holders->items[i - roots->count];
        int fd = root_open(settings->root, path, O_PATH | O_DIRECTORY);
        if (is_root && !is_hosts(fd, path))
            fd_close(&fd);
        places[i] = (struct served_place){path, fd, is_root};
    }
    return places;
}

const struct served_place *served_place_find(const struct served_place *places, const char *path)
{
    const struct served_place *nearest = NULL;
    for (; places->path; places++)
        if (path_beneath(path, places->path) && (!nearest || strlen(places->path) > strlen(nearest->path)))
            nearest = places;
    return nearest;
}

void served_places_close(struct served_place *places)
{
    for (struct served_place *place = places; place && place->path; place++)
        fd_close(&place->fd);
    free(places);
}
