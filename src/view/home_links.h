/* The symlinks that a view has in HOME. */
#pragma once

#include "model/view.h"
#include "workspace/workspace.h"

/* Every tool writes beneath ~/.local and its like. Where the host's is a link, as to a larger disk, this puts
 * a link to each shown part in its place, so that the rest is the private HOME's. */
void home_links_narrow(const struct workspace *workspace, struct view *view);
/* Moves the folders of the private HOME aside that lie where the view has a link. A sandbox that has HOME
 * under an overlay cannot. */
void home_links_clear_way(const struct workspace *workspace, const struct view *view);
