#include "protect/git_places.h"

#include <fcntl.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"

/* Negative if it is no longer the one that was covered. */
static int open_planned(const struct protect_plan *plan, const char *path)
{
    AUTO_CLOSE int fd = fd_open(AT_FDCWD, path, O_PATH | O_NOFOLLOW, 0, 0);
    struct identity now;
    if (fd < 0 || identity_read(fd, "", &now) < 0)
        return -1;
    for (const struct protect_entry *entry = plan->entries; entry < plan->entries + plan->entry_count;
         entry++)
        if (entry->kind == ENTRY_PROTECTED && text_equal(entry->path, path) &&
            (now.device != entry->identity.device || now.inode != entry->identity.inode))
            return -1;
    return fd_take(&fd);
}

void git_places_find(const struct protect_plan *plan, struct git_places *places)
{
    const struct strv *writable = &plan->workspace->writable;
    *places = (struct git_places){writable, xresize(NULL, writable->count + 1, sizeof *places->tops)};
    for (size_t i = 0; i < writable->count; i++)
        places->tops[i] = fd_open(AT_FDCWD, writable->items[i], O_PATH, 0, 0);
    for (size_t i = 0; i < plan->repository_count; i++)
        strv_add_once(&places->paths, plan->repositories[i].common);
    places->folders = xresize(NULL, places->paths.count + 1, sizeof *places->folders);
    for (size_t i = 0; i < places->paths.count; i++)
        places->folders[i] = open_planned(plan, places->paths.items[i]);
}

static bool is_lost(const struct git_places *places, size_t index)
{
    for (size_t i = 0; i < places->writable->count; i++) {
        const char *inner = path_beneath(places->paths.items[index], places->writable->items[i]);
        if (inner)
            return !fd_is_at(places->folders[index], places->tops[i], inner);
    }
    return false;
}

bool git_places_lost(const struct git_places *places, const char *path)
{
    for (size_t i = 0; i < places->paths.count; i++)
        if (path_beneath(path, places->paths.items[i]) && is_lost(places, i))
            return true;
    return false;
}

void git_places_free(struct git_places *places)
{
    for (size_t i = 0; places->tops && i < places->writable->count; i++)
        fd_close(&places->tops[i]);
    for (size_t i = 0; i < places->paths.count; i++)
        fd_close(&places->folders[i]);
    free(places->tops);
    free(places->folders);
    strv_free(&places->paths);
}
