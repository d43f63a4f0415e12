/* From a view to the ordered mounts that build it. */
#pragma once

#include "model/view.h"
#include "sandbox/launcher/plan.h"

/* An empty file in every view, for covering others. Relative to the view's root. */
#define EMPTY_FILE "etc/.empty"

/* The first mounts, for the system's entries. None of those lies inside another. */
void plan_system(const struct view *system, struct buf *mounts);
/* The next, where the view has /proc. */
MUST_CHECK int plan_proc(bool is_root, struct buf *mounts, struct error *error);
/* The last, for a whole view, whose system entries and /proc are mounted already. `shared` is whether other
 * sandboxes share its scratch space. It changes the view as placements_find does.
 *
 * `skeleton` gets the steps that make names in the root folder, and leaves that read-only. `mounts` gets the
 * rest, which changes nothing there, so that sandboxes with the same skeleton can share one root folder. */
MUST_CHECK int plan_view(struct view *view, bool shared, struct buf *skeleton, struct buf *mounts,
                         struct error *error);
/* The overlays that a view's caches come from. `template` gets those that a session's sandboxes share, and is
 * NULL for a single command. */
void plan_layers(const struct layers *layers, const struct view *view, struct buf *template, struct buf *own);
