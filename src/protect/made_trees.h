/* The list of nested repositories that calls have made, in the state folder. A bare one is listed by a path
 * beneath its HEAD. */
#pragma once

#include "workspace/workspace.h"

/* A failure is not reported: the list only lets later calls be checked sooner. */
void made_trees_remember(const struct workspace *workspace, const struct strv *trees);
void made_trees_recall(const struct workspace *workspace, struct strv *trees);
