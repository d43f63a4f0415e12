/* Finds the paths that a compiler's flags, or a package manager's settings, tell it to read. Pure functions.
 */
#pragma once

#include "base/strv.h"

#define NAMED_PATHS_MAX 64

/* Absolute and clean, and at most NAMED_PATHS_MAX together. */
struct named_paths {
    struct strv inputs;
    struct strv packages; /* folders in which only the packages are wanted */
};

void named_paths_find(const char *text, const char *home, struct named_paths *paths);
void named_paths_free(struct named_paths *paths);
