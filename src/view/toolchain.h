/* The programs on the caller's PATH, and the parts of their installs that they need. */
#pragma once

#include "model/view.h"
#include "workspace/workspace.h"

void toolchains_add(const struct workspace *workspace, struct view *view);
/* The same, and adds to `reasons` one phrase for each VIEW_TOOLCHAIN entry that it adds, in their order. */
void toolchains_explain(const struct workspace *workspace, struct view *view, struct strv *reasons);
/* Recreates these links of the host's, so that a path that leads through them means the same inside. */
void toolchains_add_links(const struct strv *links, struct view *view);
