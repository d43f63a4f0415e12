/* The folders in the state directory that take the writes to the host's caches. */
#pragma once

#include <stdatomic.h>

#include "model/view.h"
#include "workspace/workspace.h"

struct cache_layers {
    struct layers layers; /* no folder if the view has no cache */
    int lock;
    struct strv spent; /* what earlier overlays left, by its path in that folder */
    atomic_bool is_tidy;
};

/* Takes the workspace's first set of layers that no other stile is using: two overlays cannot share their
 * changes. */
MUST_CHECK int cache_layers_open(const struct workspace *workspace, const struct view *view,
                                 struct cache_layers *opened, struct error *error);
/* Where the changes to a folder of the host's would be kept, to be freed. NULL without layers. */
char *cache_layers_locate(const struct layers *layers, const char *source);
/* Removes what earlier overlays left. Any thread may call it, best while a command runs. */
void cache_layers_tidy(struct cache_layers *opened);
/* Once nothing has them mounted. Accepts a zeroed one. */
void cache_layers_close(struct cache_layers *opened);
