/* The one path: validate, classify, authorize, confirm, record, run, record. */
#include "session/state.h"

#include <errno.h>
#include <stdio.h>

#include "base/alloc.h"
#include "session/operations.h"
#include "session/stage.h"
#include "tools/tool.h"

void call_init(struct call *call, struct session *session, const char *name, const struct caller *caller,
               struct result *result)
{
    *call = (struct call){
        .tool = {.policy = session->policy,
                 .workspace = &session->workspace,
                 .profile = &call->decision.profile,
                 .state = session->tools,
                 .one_shot = !session->traits.many_calls,
                 .cancel_fd = caller->cancel_fd,
                 .result = result,
                 .host = &session_tool_host,
                 .program = caller->program},
        .session = session,
        .caller = caller,
        .name = name,
        .number = ++session->calls,
    };
}

static bool holds(const struct call *call, unsigned capability)
{
    return call->decision.profile.capabilities & capability;
}

static bool may_write(const struct call *call)
{
    return holds(call, CAP_WORKSPACE_WRITE);
}

static enum git_access git_access_of(const struct call *call)
{
    if (holds(call, CAP_GIT_WRITE))
        return GIT_ACCESS_WRITE;
    return call->decision.profile.adds_history ? GIT_ACCESS_ADD : GIT_ACCESS_READ;
}

struct instance_request call_instance(const struct call *call, enum instance_kind kind)
{
    return (struct instance_request){
        .kind = kind,
        .write = may_write(call),
        .git = kind == INSTANCE_COMMAND ? git_access_of(call) : GIT_ACCESS_READ,
        .removed_trees = &call->decision.profile.removed_trees,
        .staged = call->stage,
        .extra = &call->extra_view,
    };
}

int call_checkpoint(struct call *call, bool background, int64_t timeout, struct error *error)
{
    struct session *session = call->session;
    char id[16];
    if (!may_write(call) || call->checkpointed)
        return 0;
    snprintf(id, sizeof id, "%u", call->number);
    const char *refusal = session->policy->stage ? stage_refusal(background, false) : NULL;
    if (refusal)
        return error_set(error, EPERM, "stage", "%s", refusal);
    struct history_request request = {id,
                                      call->intent.summary,
                                      .background = background,
                                      .stepped = session->traits.is_agent,
                                      .cancel_fd = call->caller->cancel_fd,
                                      .timeout = timeout};
    int r = session->policy->stage ? stage_begin(session->undo, request, &call->stage, error)
                                   : undo_before(session->undo, request, &call->undo, error);
    if (git_access_of(call) != GIT_ACCESS_READ)
        undo_allow_repositories(call->undo);
    if (call->stage)
        stage_add_view(call->stage, &call->extra_view);
    call->checkpointed = r == 0;
    /* A checkpoint can take long, and the caller may have given up meanwhile. */
    if (r == 0 && tool_cancelled(&call->tool))
        return error_set(error, ECANCELED, "start the call", "it was cancelled before it started");
    return r;
}

static bool authorize(struct call *call)
{
    struct session *session = call->session;
    struct result *result = call->tool.result;
    struct request request = call->intent.request;
    request.visible = &session->visible;
    request.exists = path_exists_on_host;
    request.spelling = request.spelling ?: session->workspace.spelling;
    decide(session->policy, &request, &call->decision);
    const char *refusal = call->decision.verdict == VERDICT_DENY ? call->decision.reason : NULL;
    if (!refusal && session->policy->stage && call->intent.command && holds(call, CAP_GIT_WRITE))
        refusal = stage_refusal(false, true);
    if (refusal || call->decision.verdict == VERDICT_DENY) {
        result_refuse(result, STATUS_DENIED, "%s", refusal ? refusal : "the policy does not allow it");
        return false;
    }
    call_show_outside(call);
    return true;
}

/* A file is not written while the sandbox is down, since nobody could test the change. */
static bool check_latches(struct call *call)
{
    struct session *session = call->session;
    struct result *result = call->tool.result;
    bool file_write = !call->intent.command && may_write(call);
    struct error error;
    int r = executor_check_fatal(session->executor, &error);
    if (r == 0)
        r = executor_ensure_setup(session->executor, &error);
    if (!atomic_exchange(&session->swept_cleanups, true))
        protection_sweep(&session->workspace, &result->notes);
    /* A model is told once that no command can run. A program learns it from its command, as `stile run`
     * does. */
    bool proves = file_write || (session->traits.many_calls && !call->tool.program);
    if (r == 0 && (file_write || call->intent.command))
        r = executor_check_sandbox(session->executor, proves, &error);
    if (r < 0 && file_write) {
        AUTO_FREE char *message = error_message(&error);
        result_refuse(result, STATUS_DENIED, "nothing is written while the sandbox is down: %s", message);
    } else if (r < 0) {
        result_fail(result, STATUS_FAILED, &error);
    }
    return r == 0;
}

static bool is_wanted(struct call *call)
{
    if (!tool_cancelled(&call->tool))
        return true;
    result_refuse(call->tool.result, STATUS_CANCELLED, "the call was cancelled before it started");
    return false;
}

/* A question that the caller's giving up cut short is a cancellation, not a refusal. */
static bool is_confirmed(struct call *call)
{
    bool allowed = call_confirm(call);
    /* A caller on a terminal gets its descriptor only when it is interrupted at the question. */
    call->tool.cancel_fd = call->caller->cancel_fd;
    return is_wanted(call) && allowed;
}

static void settle_changes(struct call *call)
{
    if (call->stage)
        stage_finish(call->stage, call->caller, call->tool.result);
    else if (call->undo)
        undo_after(call->undo, call->tool.result);
    else if (!may_write(call) || !call->checkpointed)
        call->tool.result->changed_complete = call->session->checkpoints;
}

/* `run` is NULL for a call that was refused before it could be classified. */
void call_perform(struct call *call, void (*run)(struct call *call, const void *context), const void *context)
{
    struct result *result = call->tool.result;
    struct error error;
    AUTO_STRV struct strv held = {0};
    bool go = run && authorize(call) && check_latches(call) && is_confirmed(call);
    strv_add_all(&result->waived, &call->session->waived);
    bool recorded = call_record_intent(call, &error) == 0;
    if (!recorded && go) {
        result_fail(result, STATUS_FAILED, &error);
    } else if (go) {
        call_note_held(call, &held);
        call_join_callers(call);
        run(call, context);
        call_leave_callers(call);
        call_explain_success(call);
    }
    settle_changes(call);
    if (recorded && go)
        call_offer_held(call, &held);
    if (!call->tool.program)
        call_count_refusal(call);
    if (recorded || !go)
        session_record_outcome(call->session, "outcome", call->number, result);
    view_free(&call->extra_view);
    free(call->search_path);
    decision_free(&call->decision);
    tool_intent_free(&call->intent);
}

static void run_tool(struct call *call, const void *tool)
{
    tool_run(tool, &call->intent, &call->tool);
}

void session_call(struct session *session, const char *name, const json_t *arguments,
                  const struct caller *caller, struct result *result)
{
    struct call call;
    struct error error;
    call_init(&call, session, name, caller, result);
    call.tool.arguments = arguments;
    const struct tool *tool =
        caller->program ? operation_find(name, result) : tool_find(session->policy, name, result);
    if (tool && (tool_validate(tool, arguments, &error) < 0 ||
                 tool_describe(tool, &call.tool, &call.intent, &error) < 0)) {
        result_fail(result, STATUS_INVALID, &error);
        tool = NULL;
    }
    call_perform(&call, tool ? run_tool : NULL, tool);
}
