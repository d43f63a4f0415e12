/* The table of operations for programs (see tools/program/operations.h). */
#pragma once

#include "tools/tool.h"

/* NULL if there is none of this name, and the result says so. */
const struct tool *operation_find(const char *name, struct result *result);
