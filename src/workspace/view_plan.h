/* From a view to the ordered mounts that build it. */
#pragma once

#include "sandbox/plan.h"
#include "workspace/view.h"

/* Adds the mounts to a plan that has its identity and `shared` set. Sorts the view, and adds to it the sealed
 * folders above what is mounted in scratch space and HOME. */
MUST_CHECK int view_plan(struct view *view, struct plan *plan, struct error *error);
