/* What a call sees of the edits that are held. */
#pragma once

#include "protect/plan.h"
#include "workspace/cleanup.h"

/* What is mounted over a removed file or folder, since a mount cannot make a name look absent: a socket, or
 * an empty folder. */
MUST_CHECK int held_make_stand_in(int folder, const char *name, mode_t type);

struct held_view {
    struct strv shown; /* the files that the view has a fixed copy of */
    uint64_t stamp;    /* of their times on the host, and the generation of the edits; 0 is unknown */
};

/* Shows the held edits of existing files in a view, so that a call goes on from where an earlier one left
 * off. */
MUST_CHECK int held_add_to_view(struct protect_plan *plan, struct journal *journal, struct view *view,
                                struct held_view *held, struct error *error);
/* Whether an edit, or the host's file beneath one of those copies, may have changed since the last time. */
bool held_view_has_changed(const struct workspace *workspace, struct held_view *held);
