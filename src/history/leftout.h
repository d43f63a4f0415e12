/* What checkpoints keep no copy of. The index still lists it, so that changes to it are reported. */
#pragma once

#include <stdbool.h>

#include "base/macros.h"

/* Larger files are left out. */
#define KEPT_FILE_MAX (32 * MIB)

/* Whether the folder `name` in `parent` holds dependencies or build output. */
bool folder_is_left_out(int parent, const char *name);
