/* The toolchains on the caller's PATH, with what they need and without the tokens that sit beside them. */
#pragma once

#include "model/view.h"
#include "workspace/workspace.h"

void toolchains_add(const struct workspace *workspace, struct view *view);
/* Recreates these links of the host's, so that a path that leads through them means the same inside. */
void toolchains_add_links(const struct strv *links, struct view *view);
