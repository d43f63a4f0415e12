/* The files above the workspace by which a version manager's shims choose a version, as at the top of a
 * monorepo. Without them another version would run, and nothing would say so. */
#pragma once

#include "model/view.h"
#include "workspace/workspace.h"

bool version_shims_are_on_path(void);
/* If so, copies them. `sources`, which may be NULL, gets their real paths. */
void version_files_add(const struct workspace *workspace, struct view *view, struct strv *sources);
/* Adds the paths whose times tell of a change. */
void version_files_list_watched(const struct workspace *workspace, struct strv *paths);
