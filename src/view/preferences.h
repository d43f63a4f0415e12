/* The operator's settings for linters and formatters. They have no known keys, so each is copied whole,
 * unless it looks as if it had a secret. */
#pragma once

#include "model/view.h"
#include "workspace/workspace.h"

/* `sources`, which may be NULL, gets the real paths of the files that are copied. */
void preferences_add(const struct workspace *workspace, struct view *view, struct strv *sources);
/* Adds the paths whose times tell of a change: each file that exists, and for the others the nearest folder.
 */
void preferences_list_watched(const struct workspace *workspace, struct strv *paths);
/* Adds a note if the one of this name is left out. */
void preferences_explain(const struct workspace *workspace, const char *name, struct strv *notes);
