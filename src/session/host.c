/* What tools may ask of their session. */
#include "session/state.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "sandbox/permissions.h"
#include "sandbox/namespaces/shared.h"
#include "executor/pool.h"
#include "session/process.h"
#include "view/base.h"

static void leave_view(struct tool_call *tool)
{
    struct call *call = (struct call *)tool;
    permissions_restore(TAKE(call->permissions));
    if (call->stage)
        instance_destroy(call->session, TAKE(call->files));
    else
        pool_return(call->session->pool, TAKE(call->files));
}

static int enter_view(struct tool_call *tool, struct error *error)
{
    struct call *call = (struct call *)tool;
    const struct workspace *workspace = &call->session->workspace;
    int r = call_checkpoint(call, false, 0, error);
    if (r < 0)
        return r;
    struct instance_request request = call_instance(call, INSTANCE_FILES);
    if ((r = pool_take(call->session->pool, &request, &call->files, error)) < 0)
        return r;
    if ((r = permissions_lower(workspace->uid, workspace->gid, &call->permissions, error)) < 0) {
        leave_view(tool);
        return r;
    }
    strv_add_once(&tool->result->enforced, "mount-namespace");
    return sandbox_root(call->files->sandbox);
}

static int start(struct tool_call *tool, const struct process_request *request, struct process **process,
                 struct error *error)
{
    int r = process_open((struct call *)tool, request, process, error);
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
    struct session *session = ((struct call *)tool)->session;
    pthread_mutex_lock(&session->lock);
    if (session->exchange < 0)
        session->exchange =
            fd_open(session->shared->scratch, EXCHANGE_NAME, O_RDONLY | O_DIRECTORY, 0, RESOLVE_NO_SYMLINKS);
    int fd = session->exchange;
    pthread_mutex_unlock(&session->lock);
    return fd < 0 ? error_from(error, fd, "open scratch space", "%s", EXCHANGE_PATH) : fd;
}

static char *explain_path(struct tool_call *tool, const char *path, bool write)
{
    struct call *call = (struct call *)tool;
    return session_explain_path(call->session, call->files ? &call->files->view : &call->session->base, path,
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
    .exchange = exchange,
    .explain_path = explain_path,
    .record = record,
};
