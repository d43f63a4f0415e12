/* A mount keeps its folder from being removed. So a call that is to remove a worktree or submodule gets no
 * covers in it, and what they would have covered is checked afterwards, if it is still there. */
#pragma once

#include "protect/plan.h"

/* Adds the worktrees and submodules beneath the roots whose paths end in one of `endings`, which may be NULL.
 */
void removable_find(const struct protect_plan *plan, const struct strv *endings, struct strv *trees);
/* Whether the entry goes without its cover. If so, records how it is now. */
bool removable_uncover(const struct protect_entry *entry, const struct strv *trees, struct cleanup *cleanup);
/* Adds the files that went without a cover, and are not as they were. */
void removable_find_changed(const struct cleanup *cleanup, struct quarantine *quarantine,
                            struct strv *changed);
