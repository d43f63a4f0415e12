/* git tells a hook in a variable which index the commit is made from. After `commit -a` that is a temporary
 * one, and a check of the usual index would pass what it has not seen. */
#pragma once

#include "model/view.h"
#include "workspace/workspace.h"

#define INDEX_VARIABLE "GIT_INDEX_FILE"

/* `named` is the caller's value, and `directory` where the command runs. Unless it names the usual index,
 * sets the variable, and shows that file read-only or else adds a note. */
void git_index_show_named(const struct workspace *workspace, const char *directory, const char *named,
                          struct view *view, struct strv *environment, struct strv *notes);
