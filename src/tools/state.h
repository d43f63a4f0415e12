/* What the tools keep for the length of a session. Each part has a lock of its own. */
#pragma once

#include "tools/files/read_tracker.h"
#include "tools/terminal/directory.h"
#include "tools/terminal/jobs.h"
#include "tools/terminal/overflow_files.h"

struct tool_state {
    struct seen seen;
    struct directory directory;
    struct spills spills;
    struct jobs jobs;
};
