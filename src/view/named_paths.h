/* Finds the paths that a compiler's flags, or a package manager's settings, tell it to read. A pure function.
 */
#pragma once

#include "base/strv.h"

#define NAMED_PATHS_MAX 64

/* Adds the absolute ones, clean, until there are NAMED_PATHS_MAX. */
void named_paths_find(const char *text, const char *home, struct strv *paths);
