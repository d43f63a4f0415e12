/* Operations for programs. They take the path of a tool's call, but are exact where a tool is helpful, and no
 * model is offered them. Their bytes pass through call->program. */
#pragma once

#include "tools/tool.h"

#define OUTPUT_DEFAULT (256 * MIB)
#define OUTPUT_PARAMETER "max_output", PARAMETER_INTEGER, .minimum = 0, .maximum = 1e18
#define WORDS_MAX 30000
#define LIMIT_OUTPUT "output"

extern const struct tool exec_operation, pack_operation, unpack_operation, read_operation, write_operation;

/* exec.c, for the operations that run a command. `folder` is where it starts, or NULL for the workspace. */
void operation_strings(const struct tool_call *call, const char *name, struct strv *list);
void operation_intend_command(const struct tool_call *call, const char *folder, struct tool_intent *intent);
void operation_run(struct tool_call *call, struct command command, bool lasting);
