/* Which of a view's entries apply, and what each lies in. It is the same for every backend. */
#pragma once

#include "model/view.h"

struct placement {
    const struct view_entry *entry;
    const struct placement *above; /* NULL in the root */
    bool holds_host;               /* some host folder is shown beneath */
};

/* To be freed. Each follows those above it. Sorts the view, and adds to it the sealed folders above what is
 * shown in scratch space and HOME. */
struct placement *placements_find(struct view *view, size_t *count);

/* Both accept NULL, for the root. */
enum view_inside placement_inside(const struct placement *placement);
/* Commands change a cache, and without a layer it is not there at all. So nothing beneath one is taken to
 * exist. */
bool placement_is_cache(const struct placement *placement);
