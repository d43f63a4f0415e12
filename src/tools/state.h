/* What the tools keep for the length of a session. Each part has a lock of its own. */
#pragma once

#include "tools/directory.h"
#include "tools/jobs.h"
#include "tools/seen.h"
#include "tools/spills.h"

struct tool_state {
    struct seen seen;
    struct directory directory;
    struct spills spills;
    struct jobs jobs;
};
