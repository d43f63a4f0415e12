/* git tells a hook in a variable which index the commit is made from. After `commit -a` that is a temporary
 * one, and a check of the usual index would pass what it has not seen. */
#pragma once

#include "model/view.h"
#include "workspace/workspace.h"

#define INDEX_VARIABLE "GIT_INDEX_FILE"

/* `named` is the caller's value, relative to `directory`. Shows that file read-only and sets the variable, or
 * adds a note. Does neither for the usual index. */
void git_index_show_named(const struct workspace *workspace, const char *directory, const char *named,
                          struct view *view, struct strv *environment, struct strv *notes);
