#include "session/session.h"

#include <errno.h>
#include <unistd.h>

#include "audit/audit.h"
#include "base/alloc.h"
#include "base/fd.h"
#include "base/process.h"
#include "sandbox/namespaces/shared.h"
#include "executor/network.h"
#include "executor/pool.h"
#include "session/state.h"
#include "view/base.h"
#include "sandbox/namespaces/planner.h"
#include "view/system.h"
#include "workspace/environment.h"

int open_workspace(const struct policy *policy, struct workspace *workspace, struct error *error)
{
    struct workspace_request request = {
        .path = policy->workspace,
        .home = policy->home,
        .add_dirs = &policy->add_dirs,
        .writable = &policy->writable,
        .read = &policy->read,
        .hide = &policy->hide,
        .protect = &policy->protect,
        .policy_files = &policy->files,
    };
    return workspace_open(&request, workspace, error);
}

bool path_exists_on_host(const char *path)
{
    return access(path, F_OK) == 0;
}

static int record_connection(void *session, const char *event, json_t *details)
{
    AUTO_JSON json_t *owned = details;
    struct error error;
    return session_record(session, event, details, &error);
}

static enum net_answer ask_about_host(void *session, const char *name, int cancel_fd)
{
    (void)cancel_fd;
    AUTO_FREE char *access = xformat("reach %s on ports 80 and 443, for the rest of this session", name);
    enum answer answer = session_ask(session, &(struct question){name, access});
    return answer == ANSWER_NOBODY ? NET_NOBODY : answer == ANSWER_NO ? NET_NO : NET_YES;
}

static void drop_early(struct session *session)
{
    struct error error;
    if (sandbox_close(TAKE(session->early), &error) < 0)
        session_fail_fatally(session, &error);
}

/* Does nothing the second time. Without a shell it leaves that NULL. */
static void plan_system_files(void *context)
{
    struct session *session = context;
    if (session->shell || !(session->shell = program_find("bash", &session->workspace.roots)))
        return;
    system_add(&session->workspace, session->shell, &session->system);
    view_plan_system(&session->system, &session->system_mounts);
}

/* Namespaces and system mounts take about as long as planning the view and judging and recording the command,
 * so the two run side by side. Whatever fails here fails again for the call, which reports it. */
static void start_early(struct session *session)
{
    struct error error;
    session->while_waiting = (struct scope_wait_task){plan_system_files, session};
    if (session_ensure_setup(session, &error) < 0 || session_check_sandbox(session, false, &error) < 0)
        return;
    int r = instance_start_sandbox(session, INSTANCE_COMMAND, &session->early, &error);
    if (r == -ECHILD)
        session_fail_fatally(session, &error);
}

static int plan_system(struct session *session, struct error *error)
{
    struct workspace *workspace = &session->workspace;
    plan_system_files(session);
    if (!session->shell) {
        (void)error_set(error, ENOENT, "find the shell", "there is no bash on PATH, outside the workspace");
        return error_remedy(error, "Install bash");
    }
    int r = view_plan_proc(workspace->uid == 0, &session->proc_mounts, error);
    return r < 0 || !session->early ? r
                                    : instance_mount_system(session, INSTANCE_COMMAND, session->early, error);
}

static int fill(struct session *session, struct error *error)
{
    const struct policy *policy = session->policy;
    struct workspace *workspace = &session->workspace;
    struct net_hooks hooks = {.record = record_connection, .ask = ask_about_host, .context = session};
    int r;
    if ((r = open_workspace(policy, workspace, error)) < 0 ||
        (r = network_open(policy, &workspace->roots, &hooks, &session->network, error)) < 0)
        return r;
    if (session->kind == SESSION_RUN)
        start_early(session);
    if ((r = plan_system(session, error)) < 0)
        return r;
    view_add_base(workspace, &session->system, &session->base);
    view_list_places(&session->base, workspace, &session->visible);
    environment_build(workspace, session->shell, &policy->env, &session->environment);
    if (policy->waive_cgroup)
        strv_add(&session->waived, "cgroup");
    if (policy->waive_landlock)
        strv_add(&session->waived, "landlock");

    session->checkpoints = policy->stage || policy->checkpoint == CHOICE_ON ||
                           (policy->checkpoint == CHOICE_DEFAULT && session->kind != SESSION_RUN);
    session->undo = undo_open(
        &(struct undo_request){policy, workspace, session->checkpoints, session->kind == SESSION_WARM});
    session->tools = session->kind == SESSION_RUN ? NULL : tool_state_new(workspace);
    session->pool = pool_new(session);
    return 0;
}

int session_open(const struct policy *policy, enum session_kind kind, struct session **session,
                 struct error *error)
{
    struct session *made = xalloc(sizeof *made);
    *made = (struct session){
        .policy = policy,
        .kind = kind,
        .exchange = -1,
        .setup = PTHREAD_MUTEX_INITIALIZER,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .asked = PTHREAD_COND_INITIALIZER,
        .terminal = PTHREAD_MUTEX_INITIALIZER,
    };
    int r = fill(made, error);
    if (r < 0)
        session_close(made);
    else
        *session = made;
    return r;
}

void session_close(struct session *session)
{
    if (!session)
        return;
    /* Processes first, then what served them, and last the trail that all of it writes to. */
    if (session->tools)
        tool_state_free(session->tools);
    pool_free(session->pool);
    drop_early(session);
    network_close(session->network);
    undo_close(session->undo);
    fd_close(&session->exchange);
    shared_namespaces_close(session->shared);
    cgroup_tree_close(session->cgroups);
    audit_close(session->audit);

    struct strv *lists[] = {&session->visible, &session->environment, &session->enforced, &session->waived,
                            &session->approvals};
    for (size_t i = 0; i < COUNT(lists); i++)
        strv_free(lists[i]);
    view_free(&session->system);
    view_free(&session->base);
    mounts_free(&session->system_mounts);
    mounts_free(&session->proc_mounts);
    workspace_close(&session->workspace);
    free(session->last_refusal);
    free(session->shell);
    free(session);
}
