#include "tools/state.h"

#include "base/alloc.h"
#include "tools/table.h"

struct tool_state *tool_state_new(const struct workspace *workspace)
{
    struct tool_state *state = xalloc(sizeof *state);
    read_tracker_init(&state->read_tracker);
    directory_init(&state->directory, workspace->path);
    overflow_files_init(&state->overflow_files);
    variables_init(&state->variables);
    jobs_init(&state->jobs);
    return state;
}

void tool_state_free(struct tool_state *state)
{
    if (!state)
        return;
    jobs_free(&state->jobs);
    overflow_files_free(&state->overflow_files);
    variables_free(&state->variables);
    directory_free(&state->directory);
    read_tracker_free(&state->read_tracker);
    free(state);
}
