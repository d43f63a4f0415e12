/* A mount keeps its folder from being removed. So a call that is to remove a worktree or submodule gets no
 * covers in it, and what they would have covered is checked afterwards, if it is still there. */
#pragma once

#include "protect/plan.h"

/* Adds the worktrees and submodules beneath the roots whose paths end in one of `endings`, which may be NULL.
 */
void removable_find(const struct protect_plan *plan, const struct strv *endings, struct strv *trees);
/* Among `endings`, an absolute path with a final slash is a folder that the command removes. Adds the
 * repositories in those that calls made, or that lie in a dependency or build folder, and takes them out of
 * the plan. One that is still there afterwards is made harmless, like a new one. */
void removable_release(struct protect_plan *plan, const struct strv *endings, struct strv *trees,
                       struct cleanup *cleanup);
/* Whether the entry goes without its cover. If so, records how it is now. */
bool removable_uncover(const struct workspace *workspace, const struct protect_entry *entry,
                       const struct strv *trees, struct cleanup *cleanup);
/* Adds the files that went without a cover, and are not as they were. */
void removable_find_changed(const struct cleanup *cleanup, struct quarantine *quarantine,
                            struct strv *changed);
