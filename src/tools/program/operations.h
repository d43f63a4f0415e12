/* Operations for programs. They take the path of a tool's call, but are exact where a tool is helpful, and no
 * model is offered them. Their bytes pass through call->program. */
#pragma once

#include "tools/tool.h"

#define OUTPUT_DEFAULT (256 * MIB)
#define OUTPUT_PARAMETER "max_output", PARAMETER_INTEGER, .minimum = 0, .maximum = 1e18
#define LIMIT_OUTPUT "output"

extern const struct tool exec_operation, pack_operation, unpack_operation, read_operation, write_operation;
