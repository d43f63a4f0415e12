#include "session/session.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "audit/audit.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "session/state.h"
#include "view/base.h"

#define REFUSED_HOSTS_MAX 32
#define EXPLAINED_HOSTS_MAX 4096

static const struct session_traits traits[] = {
    [SESSION_RUN] = {.asks_on_terminal = true},
    [SESSION_CALL] = {.serves_tools = true, .checkpoints_by_default = true, .asks_on_terminal = true},
    [SESSION_AGENT] = {.lasts = true,
                       .is_agent = true,
                       .checkpoints_by_default = true,
                       .asks_on_terminal = true},
    [SESSION_WARM] = {.serves_tools = true,
                      .many_calls = true,
                      .lasts = true,
                      .checkpoints_by_default = true},
};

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
        .repo = policy->repo,
        .alias = policy->mount_at,
    };
    return workspace_open(&request, workspace, error);
}

bool path_exists_on_host(const char *path)
{
    return access(path, F_OK) == 0;
}

/* Whoever answers for a name chooses its address, so no other kind is advised. */
static bool remember_private_address(struct session *session, const char *text)
{
    struct address address;
    if (!text || !address_parse(text, &address) || !address_is_private(&address))
        return false;
    pthread_mutex_lock(&session->lock);
    if (session->explained && session->explained_addresses.count < EXPLAINED_HOSTS_MAX)
        strv_add(&session->explained_addresses, text);
    pthread_mutex_unlock(&session->lock);
    return true;
}

static void remember_refused_host(struct session *session, const json_t *details)
{
    const char *host = json_string_value(json_object_get(details, "host"));
    uint16_t port = (uint16_t)json_integer_value(json_object_get(details, "port")) ?: PORT_HTTPS;
    if (remember_private_address(session, json_string_value(json_object_get(details, "address"))))
        return;
    if (!host || network_lists(executor_network(session->executor), host, port)) {
        session->other_refusals++;
        return;
    }
    AUTO_FREE char *flag = host_flag(host, port);
    pthread_mutex_lock(&session->lock);
    session->host_refusals++;
    if (session->explained && session->explained_hosts.count < EXPLAINED_HOSTS_MAX)
        strv_add(&session->explained_hosts, strchr(flag, ' ') + 1);
    if (session->refused_hosts.count < REFUSED_HOSTS_MAX)
        strv_add_once(&session->refused_hosts, flag);
    pthread_mutex_unlock(&session->lock);
}

size_t session_list_refused_hosts(struct session *session, struct strv *flags)
{
    pthread_mutex_lock(&session->lock);
    size_t count = session->host_refusals;
    if (flags)
        strv_add_all(flags, &session->refused_hosts);
    pthread_mutex_unlock(&session->lock);
    return count;
}

static int record_connection(void *session, const char *event, json_t *details)
{
    if (text_equal(event, EVENT_REFUSED))
        remember_refused_host(session, details);
    AUTO_JSON json_t *owned = details;
    struct error error;
    return session_record(session, event, details, &error);
}

static enum net_answer confirm_access(void *session, const char *subject, const char *access)
{
    enum answer answer = session_ask(session, &(struct question){subject, access, .lasts = true});
    return answer == ANSWER_NOBODY ? NET_NOBODY : answer == ANSWER_NO ? NET_NO : NET_YES;
}

static enum net_answer ask_about_host(void *session, const char *name, int cancel_fd)
{
    (void)cancel_fd;
    AUTO_FREE char *access = xformat("reach %s on ports 80 and 443, for the rest of this session", name);
    return confirm_access(session, name, access);
}

static uint64_t list_findings(void *context, struct strv *protected, struct strv *repositories)
{
    struct session *session = context;
    return undo_protected(session->undo, protected, repositories);
}

static int check_waivers(const struct policy *policy, struct error *error)
{
    const char *needs =
        policy->stage                                  ? "--stage needs an overlay mount"
        : policy->network.open && !policy->network.off ? "--open-network needs a network namespace"
        : policy->waive_landlock ? "with --waive landlock nothing would be left to hold a command"
                                 : NULL;
    if (!policy->waive_namespaces || !needs)
        return 0;
    (void)error_set(error, ENOTSUP, "--waive namespaces", "%s", needs);
    return error_remedy(error, "%s",
                        policy->stage          ? "Use --checkpoint and `stile undo` in its place"
                        : policy->network.open ? "Name the hosts with --allow-host"
                                               : "Drop one of the two");
}

static int fill(struct session *session, struct error *error)
{
    const struct policy *policy = session->policy;
    struct workspace *workspace = &session->workspace;
    AUTO(registries_free) struct registries registries = {0};
    int r = open_workspace(policy, workspace, error);
    if (r < 0 || (r = check_waivers(policy, error)) < 0)
        return r;
    session_adopt_logins(session, &registries);
    struct executor_settings settings = {
        session->policy,
        workspace,
        &registries,
        .shared = session->traits.serves_tools,
        .spares = session->traits.many_calls,
        .network = {.record = record_connection,
                    .ask = ask_about_host,
                    .confirm = confirm_access,
                    .context = session},
        .findings = list_findings,
    };
    if ((r = executor_open(&settings, &session->executor, error)) < 0)
        return r;
    workspace->runner = (struct helper_runner){session_run_helper, session};
    if ((r = view_check_alias(executor_base_view(session->executor), workspace, error)) < 0)
        return r;
    view_list_places(executor_base_view(session->executor), workspace, &session->visible);
    if (policy->waive_cgroup)
        strv_add(&session->waived, "cgroup");
    if (policy->waive_landlock)
        strv_add(&session->waived, "landlock");
    if (policy->waive_namespaces)
        strv_add(&session->waived, "namespaces");

    session->checkpoints = policy->stage || policy->checkpoint == CHOICE_ON ||
                           (policy->checkpoint == CHOICE_DEFAULT && session->traits.checkpoints_by_default);
    session->undo =
        undo_open(&(struct undo_request){policy, workspace, session->checkpoints, session->traits.lasts});
    session->tools = session->traits.serves_tools ? tool_state_new(workspace) : NULL;
    return 0;
}

int session_open(const struct policy *policy, enum session_kind kind, struct session **session,
                 struct error *error)
{
    struct session *made = xalloc(sizeof *made);
    *made = (struct session){
        .policy = policy,
        .traits = traits[kind],
        .opened = clock_of_files(),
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
    session->closing = true;
    /* Processes first, then what served them, and last the trail that all of it writes to. */
    if (session->tools)
        tool_state_free(session->tools);
    executor_close(session->executor);
    undo_close(session->undo);
    audit_close(session->audit);

    strv_free(&session->visible);
    strv_free(&session->waived);
    approvals_free(&session->approvals);
    workspace_close(&session->workspace);
    strv_free(&session->refused_hosts);
    json_decref(session->with_logins.credentials.secrets);
    free(session->last_refusal);
    free(session);
}
