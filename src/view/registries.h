/* Where the caller's package managers get their packages. Without it, the name of a private package would be
 * looked up in the public registry. */
#pragma once

#include "model/view.h"
#include "workspace/workspace.h"

/* Adds the known settings, without their secrets, where each tool reads its system's settings. So the private
 * HOME's own stay the command's to write. `sources` gets the host's files that were copied from. */
void registries_add(const struct workspace *workspace, struct view *view, struct strv *environment,
                    struct strv *sources);
