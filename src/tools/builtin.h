/* The coding tools, for the table. */
#pragma once

#include "tools/tool.h"

extern const struct tool read_file_tool, search_files_tool, patch_tool, write_file_tool, delete_file_tool;
extern const struct tool move_file_tool, terminal_tool, job_tool;
