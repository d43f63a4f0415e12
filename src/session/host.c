/* What tools may ask of their session. */
#include "session/state.h"

#include "base/alloc.h"
#include "sandbox/permissions.h"
#include "session/process.h"

static void leave_view(struct tool_call *tool)
{
    struct call *call = (struct call *)tool;
    permissions_restore(TAKE(call->permissions));
    executor_return(call->session->executor, TAKE(call->files));
}

static int enter_view(struct tool_call *tool, struct view_root *root, struct error *error)
{
    struct call *call = (struct call *)tool;
    const struct workspace *workspace = &call->session->workspace;
    int r = call_checkpoint(call, false, 0, error);
    if (r < 0)
        return r;
    struct instance_request request = call_instance(call, INSTANCE_FILES);
    if ((r = executor_take(call->session->executor, &request, &call->files, error)) < 0)
        return r;
    if ((r = permissions_lower(workspace->uid, workspace->gid, &call->permissions, error)) < 0) {
        leave_view(tool);
        return r;
    }
    guarantees_list(call->files->guarantees & GUARANTEE_MOUNT_NAMESPACE, &tool->result->enforced);
    *root = sandbox_root(call->files->sandbox);
    return 0;
}

static int start(struct tool_call *tool, const struct process_request *request, struct process **process,
                 struct error *error)
{
    int r = process_open((struct call *)tool, request, process, error);
    if (r == 0 && request->terminal)
        return process_launch_on_pty(*process, &request->command, request->terminal, error);
    return r < 0 ? r : process_launch(*process, &request->command, NULL, -1, error);
}

static void wait_for(struct process *process, int64_t timeout, int cancel_fd, struct watch *watch,
                     struct result *result)
{
    if (watch)
        process_watch(process, watch);
    process_wait(process, timeout, cancel_fd, result);
}

static int exchange(struct tool_call *tool, struct error *error)
{
    return executor_exchange(((struct call *)tool)->session->executor, error);
}

static char *explain_path(struct tool_call *tool, const char *path, bool write)
{
    struct call *call = (struct call *)tool;
    return session_explain_path(
        call->session, call->files ? &call->files->view : executor_base_view(call->session->executor), path,
        write);
}

static int record(struct tool_call *tool, const char *event, json_t *details, struct error *error)
{
    struct call *call = (struct call *)tool;
    AUTO_JSON json_t *owned = details;
    json_object_set_new(details, "call", json_integer(call->number));
    return session_record(call->session, event, details, error);
}

const struct tool_host session_tool_host = {
    .enter_view = enter_view,
    .leave_view = leave_view,
    .start = start,
    .wait = wait_for,
    .signal = process_signal,
    .exchange = exchange,
    .explain_path = explain_path,
    .record = record,
};
