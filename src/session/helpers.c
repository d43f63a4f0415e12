/* Runs the host's own programs, such as git, for the layers beneath the executor. */
#include "session/state.h"

int session_run_helper(void *context, const struct helper_command *command, struct error *error)
{
    struct session *session = context;
    const struct view *base = executor_base_view(session->executor);
    AUTO(view_free) struct view view = {0};
    view_add_all(&view, command->view);
    /* The program may belong to a toolchain, and a repository may borrow objects from a --read folder. */
    for (const struct view_entry *entry = base->entries; entry < base->entries + base->count; entry++)
        if (entry->kind == VIEW_TOOLCHAIN || entry->kind == VIEW_READ ||
            (entry->kind == VIEW_LINK && !entry->is_system))
            view_add(&view, entry->kind, entry->path, entry->source);
    struct helper_command whole = *command;
    whole.view = &view;
    return executor_run_helper(session->executor, &whole, error);
}
