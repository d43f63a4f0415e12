/* How the repositories of a plan appear in a view: read-only, or as the session's private folders. */
#pragma once

#include "protect/plan.h"

struct git_leases {
    struct git_lease **items;
    size_t count;
};

/* Adds the mounts, and fills the git lists of `cleanup`, which must outlive the leases. */
MUST_CHECK int git_folders_show(const struct protection_request *request, struct protect_plan *plan,
                                struct cleanup *cleanup, struct view *view, struct git_leases *leases,
                                struct error *error);
void git_leases_close(struct git_leases *leases);
/* Adds a note for each folder that a repository borrows objects from, and that the view lacks. */
void git_folders_explain(const struct protect_plan *plan, const struct view *view, struct strv *notes);
/* Adds a note for hooks and settings that the host's git would use, and that the view lacks. */
void git_folders_name_unseen(const struct protect_plan *plan, const struct view *view, struct strv *notes);
