/* The git folders that a mediated call began with. A mount decides about the writes in each, until the user
 * removes or replaces it: the mount goes with the folder. */
#pragma once

#include "protect/plan.h"

/* A zeroed one has none. */
struct git_places {
    const struct strv *writable;
    int *tops; /* each of `writable`, open, since a command may not be able to search the folders above */
    struct strv paths;
    int *folders; /* each of `paths`, open */
};

void git_places_find(const struct protect_plan *plan, struct git_places *places);
/* Whether a path lies where one was. Ask once the folder of the write is open: if this is false, that is the
 * mount's. */
bool git_places_lost(const struct git_places *places, const char *path);
void git_places_free(struct git_places *places);
