/* The symlinks that a view has in HOME. */
#pragma once

#include "model/view.h"
#include "workspace/workspace.h"

/* Moves the folders of the private HOME aside that lie where the view has a link. A sandbox that has HOME
 * under an overlay cannot. */
void home_links_clear_way(const struct workspace *workspace, const struct view *view);
