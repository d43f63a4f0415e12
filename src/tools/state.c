#include "tools/state.h"

#include "base/alloc.h"
#include "tools/table.h"

struct tool_state *tool_state_new(const struct workspace *workspace)
{
    struct tool_state *state = xalloc(sizeof *state);
    seen_init(&state->seen);
    directory_init(&state->directory, workspace->path);
    spills_init(&state->spills);
    jobs_init(&state->jobs);
    return state;
}

void tool_state_free(struct tool_state *state)
{
    if (!state)
        return;
    jobs_free(&state->jobs);
    spills_free(&state->spills);
    directory_free(&state->directory);
    seen_free(&state->seen);
    free(state);
}
