/* What a call sees of the edits that are held. */
#pragma once

#include "protect/plan.h"
#include "workspace/cleanup.h"

/* What is mounted over a removed file or folder, since a mount cannot make a name look absent: a socket, or
 * an empty folder. */
MUST_CHECK int held_make_stand_in(int folder, const char *name, mode_t type);
/* Shows the held edits of existing files in a view, so that a call goes on from where an earlier one left
 * off. */
MUST_CHECK int held_add_to_view(struct protect_plan *plan, struct journal *journal, struct view *view,
                                struct error *error);
