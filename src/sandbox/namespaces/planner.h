/* From a view to the ordered mounts that build it. */
#pragma once

#include "model/view.h"
#include "sandbox/namespaces/plan.h"
#include "workspace/workspace.h"

/* The first mounts, for a view that system_add has filled and nothing else has. */
void view_plan_system(struct view *system, struct mounts *mounts);
/* The next, where the view has /proc. */
MUST_CHECK int view_plan_proc(bool is_root, struct mounts *mounts, struct error *error);
/* The last, for a whole view, whose system entries and /proc are mounted already. `shared` is whether other
 * sandboxes share its scratch space. Sorts the view, and adds to it the sealed folders above what is mounted
 * in scratch space and HOME. */
MUST_CHECK int view_plan(struct view *view, bool shared, struct mounts *mounts, struct error *error);
