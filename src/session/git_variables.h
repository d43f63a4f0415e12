/* The variables that tell git which repository and index to use, as a hook has them. They hold for one `run`.
 */
#pragma once

#include "model/view.h"
#include "workspace/workspace.h"

#define INDEX_VARIABLE "GIT_INDEX_FILE"

bool git_variables_have(const char *name);
/* Adds this process's. */
void git_variables_list(struct strv *environment);
/* Makes those in `environment` hold for a command that starts in `directory`. After `commit -a`, a hook's
 * index is a temporary one, and a check of the usual one would pass what it has not seen. So that is shown
 * read-only. */
void git_variables_show(const struct workspace *workspace, const char *directory, struct view *view,
                        struct strv *environment, struct strv *notes);
