/* What the tools keep for the length of a session. Each part has a lock of its own. */
#pragma once

#include "tools/files/read_tracker.h"
#include "tools/terminal/directory.h"
#include "tools/terminal/jobs.h"
#include "tools/terminal/overflow_files.h"
#include "tools/terminal/variables.h"

struct tool_state {
    struct read_tracker read_tracker;
    struct directory directory;
    struct overflow_files overflow_files;
    struct variables variables;
    struct jobs jobs;
};
