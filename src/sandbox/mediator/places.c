#include "sandbox/mediator/request.h"

#include <fcntl.h>
#include <linux/openat2.h>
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
        if (!is_private || view_find(view, entry->path) != entry)
            continue;
        strv_add_once(entry->kind != VIEW_WRITE && path_holds_any(entry->path, roots) ? &places->holders
                                                                                      : &places->direct,
                      entry->path);
        if (entry->kind == VIEW_WRITE && !path_within(entry->path, roots) &&
            !path_holds_any(entry->path, roots)) {
            strv_add(&places->git_folders, entry->path);
            strv_add(&places->git_sources, entry->source);
        }
    }
    return !path_holds_any("/dev", roots);
}

void write_places_free(struct write_places *places)
{
    strv_free(&places->direct);
    strv_free(&places->roots);
    strv_free(&places->writable);
    strv_free(&places->git_folders);
    strv_free(&places->git_sources);
    strv_free(&places->holders);
}

static bool is_hosts(int fd, const char *path)
{
    struct identity shown, host;
    return identity_read(fd, "", &shown) == 0 && identity_read(AT_FDCWD, path, &host) == 0 &&
           identity_same(&shown, &host);
}

/* With `sources`, each must be that folder of the host's. Returns where the list goes on. */
static struct served_place *open_all(const struct mediator_settings *settings, const struct strv *paths,
                                     const struct strv *sources, struct served_place *next)
{
    for (size_t i = 0; i < paths->count; i++) {
        int fd = root_open(settings->root, paths->items[i], O_PATH | O_DIRECTORY);
        if (sources && !is_hosts(fd, sources->items[i]))
            fd_close(&fd);
        *next++ = (struct served_place){paths->items[i], fd, sources};
    }
    return next;
}

struct served_place *served_places_open(const struct mediator_settings *settings)
{
    const struct write_places *all = settings->places;
    struct served_place *places =
        xalloc((all->roots.count + all->git_folders.count + all->holders.count + 1) * sizeof *places);
    struct served_place *next = open_all(settings, &all->roots, &all->roots, places);
    next = open_all(settings, &all->git_folders, &all->git_sources, next);
    open_all(settings, &all->holders, NULL, next);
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

/* Any other mount in a holder is read-only, or a root that was moved. */
int served_place_open(const struct served_place *place, const char *path, int flags, mode_t mode)
{
    const char *inner = path_beneath(path, place->path);
    return fd_open(place->fd, inner[0] ? inner : ".", flags, mode,
                   RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS | (place->is_root ? 0 : RESOLVE_NO_XDEV));
}

void served_places_close(struct served_place *places)
{
    for (struct served_place *place = places; place && place->path; place++)
        fd_close(&place->fd);
    free(places);
}
