/* The global git settings in the private HOME. `git config --global` reads and writes that one file and
 * follows no include, so the file holds a copy of the operator's settings, before those that commands set. */
#pragma once

#include "model/view.h"
#include "workspace/workspace.h"

/* Every line of the copy starts with this, which git takes for an indent and never writes itself. So a
 * setting that a command changes becomes the command's. */
#define COPIED_LINE " \t"

/* Seeds the file with a copy of `settings`, which are in git's syntax. */
void git_global_add(const struct workspace *workspace, const char *settings, struct view *view);
void git_global_add_variable(const struct workspace *workspace, struct strv *environment);
/* If the file exists and holds another copy than the seed in `view`, replaces that copy. */
MUST_CHECK int git_global_refresh(const struct workspace *workspace, const struct view *view,
                                  struct error *error);
/* The text of the file, with the copy of `seed` in the place of the one in `present`. To be freed. */
char *git_global_merge(const char *seed, const char *present);
