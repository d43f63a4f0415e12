#include "protect/git_places.h"

#include <fcntl.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"

static struct identity planned_identity(const struct protect_plan *plan, const char *path)
{
    struct identity now;
    for (const struct protect_entry *entry = plan->entries; entry < plan->entries + plan->entry_count;
         entry++)
        if (entry->kind == ENTRY_PROTECTED && text_equal(entry->path, path))
            return entry->identity;
    /* It lies in another one. */
    return identity_read(AT_FDCWD, path, &now) == 0 ? now : (struct identity){0};
}

void git_places_find(const struct protect_plan *plan, struct git_places *places)
{
    const struct strv *writable = &plan->workspace->writable;
    *places = (struct git_places){writable, xresize(NULL, writable->count + 1, sizeof *places->tops)};
    for (size_t i = 0; i < writable->count; i++)
        places->tops[i] = fd_open(AT_FDCWD, writable->items[i], O_PATH, 0, 0);
    for (size_t i = 0; i < plan->repository_count; i++)
        strv_add_once(&places->paths, plan->repositories[i].common);
    places->identities = xresize(NULL, places->paths.count + 1, sizeof *places->identities);
    for (size_t i = 0; i < places->paths.count; i++)
        places->identities[i] = planned_identity(plan, places->paths.items[i]);
}

static bool is_lost(const struct git_places *places, size_t index)
{
    for (size_t i = 0; i < places->writable->count; i++) {
        const char *inner = path_beneath(places->paths.items[index], places->writable->items[i]);
        struct identity now;
        if (inner)
            return identity_read(places->tops[i], inner, &now) < 0 ||
                   !identity_same(&now, &places->identities[index]);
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
    free(places->tops);
    free(places->identities);
    strv_free(&places->paths);
}
