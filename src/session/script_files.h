/* Finds the script files that a command runs. */
#pragma once

#include "shell/script_text.h"
#include "workspace/workspace.h"

/* Scans the start of each file in the roots that one of the first words names, and the tasks that they name,
 * as in a Makefile in `directory`. It does not follow one script or task to the next. */
struct script_text script_files_scan(const struct workspace *workspace, const char *directory,
                                     const struct strv *words);
