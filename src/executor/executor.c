#include "executor/state.h"

#include <errno.h>
#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/process.h"
#include "policy/reach.h"
#include "protect/held.h"
#include "view/base.h"
#include "view/certificates.h"
#include "view/system.h"
#include "workspace/environment.h"

#define SIGNAL_STATUS_BASE 128

void executor_find_system(void *context)
{
    struct executor *executor = context;
    const struct workspace *workspace = executor->settings.workspace;
    if (executor->shell || !(executor->shell = program_find("bash", &workspace->roots)))
        return;
    system_add(workspace, executor->settings.policy->login_shell ?: executor->shell, &executor->system);
    AUTO_NET_CONFIG struct net_config reach = {0};
    if (policy_reach(executor->settings.policy, &reach, &(struct error){0}) == 0)
        system_add_loopback_names(&reach, &executor->system);
    credentials_add_system(executor->credentials, &executor->system);
}

static const char *find_git_settings(const struct executor *executor)
{
    const struct view git = {executor->base.entries + executor->git_first,
                             executor->git_end - executor->git_first};
    return view_find(&git, GIT_SETTINGS_PATH)->source;
}

static void make_base(struct executor *executor)
{
    const struct workspace *workspace = executor->settings.workspace;
    const struct policy *policy = executor->settings.policy;
    struct strv *environment = &executor->environment;
    AUTO_STRV struct strv placeholders = {0};
    registries_read(workspace, executor->settings.registries);
    environment_build(workspace, executor->shell, environment);
    bool host_caches = !policy->no_host_caches && !policy->waive_namespaces;
    executor->tools =
        view_add_base(&(struct base_request){workspace, &executor->system, &policy->env, host_caches,
                                             .in_settings = &executor->settings.registries->paths},
                      &executor->base, environment);
    executor->git_first = executor->base.count;
    git_identity_add(workspace, credentials_config(executor->credentials), &executor->base,
                     &executor->git_sources);
    git_identity_add_variables(credentials_config(executor->credentials), environment);
    executor->git_end = executor->base.count;
    size_t git_length = strlen(find_git_settings(executor));
    credentials_list_placeholders(executor->credentials, &placeholders);
    registries_add(executor->settings.registries, &placeholders, &executor->base, environment);
    certificates_add(workspace, &executor->system, &executor->settings.registries->certificates,
                     &executor->certificates, environment);
    view_add_all(&executor->base, &executor->certificates);
    environment_pass(&policy->env, environment);
    credentials_add_base(executor->credentials, &executor->base, environment);
    executor->git_addition = xstrdup(find_git_settings(executor) + git_length);
}

static int fill(struct executor *executor, struct error *error)
{
    const struct executor_settings *settings = &executor->settings;
    int r = credentials_open(settings->policy, settings->workspace, &settings->network,
                             &executor->credentials, error);
    if (r < 0 || (r = network_open(settings->policy, &settings->workspace->roots, &settings->network,
                                   executor->credentials, &executor->network, error)) < 0)
        return r;
    if (!settings->shared)
        instance_start_early(executor);
    executor_find_system(executor);
    if (!executor->shell) {
        (void)error_set(error, ENOENT, "find the shell", "there is no bash on PATH, outside the workspace");
        return error_remedy(error, "Install bash");
    }
    make_base(executor);
    view_list_system_folders(&executor->base, &executor->system_folders);
    if ((r = cache_layers_open(settings->workspace, &executor->base, &executor->cache_layers, error)) < 0)
        return r;
    if (settings->shared)
        executor->toolchains =
            toolchains_new(settings->workspace, &executor->environment, &settings->registries->paths,
                           &(struct view){executor->base.entries + executor->tools.first,
                                          executor->tools.end - executor->tools.first});
    executor->git_session = git_session_new(settings->workspace, held_find_new);
    executor->pool = pool_new(executor);
    return 0;
}

int executor_open(const struct executor_settings *settings, struct executor **executor, struct error *error)
{
    struct executor *made = xalloc(sizeof *made);
    *made = (struct executor){
        *settings, settings->policy->waive_namespaces ? &landlock_backend : &namespaces_backend,
        .setup = PTHREAD_MUTEX_INITIALIZER, .lock = PTHREAD_MUTEX_INITIALIZER, .exchange = -1};
    int r = fill(made, error);
    if (r < 0)
        executor_close(made);
    else
        *executor = made;
    return r;
}

void executor_close(struct executor *executor)
{
    if (!executor)
        return;
    if (executor->backend_state)
        executor->backend->stop(executor->backend_state);
    /* Processes first, then what served them. */
    pool_free(executor->pool);
    git_session_free(executor->git_session);
    instance_destroy(executor, atomic_exchange(&executor->early, NULL));
    network_close(executor->network);
    credentials_close(executor->credentials);
    fd_close(&executor->exchange);
    if (executor->backend_state)
        executor->backend->close(executor->backend_state, &(struct error){0});
    session_folder_close(&executor->scratch);
    cgroup_tree_close(executor->cgroups);
    cache_layers_close(&executor->cache_layers);
    toolchains_free(executor->toolchains);
    strv_free(&executor->environment);
    strv_free(&executor->system_folders);
    view_free(&executor->certificates);
    strv_free(&executor->limits_enforced);
    view_free(&executor->system);
    view_free(&executor->base);
    free(executor->git_addition);
    git_sources_free(&executor->git_sources);
    free(executor->shell);
    free(executor);
}

char *executor_find_layer(const struct executor *executor, const char *source)
{
    return cache_layers_locate(&executor->cache_layers.layers, source);
}

void executor_tidy(struct executor *executor)
{
    cache_layers_tidy(&executor->cache_layers);
}

void executor_list_enforced(const struct executor *executor, const struct instance *instance,
                            struct strv *enforced)
{
    guarantees_list(instance->guarantees, enforced);
    STRV_FOREACH (limit, &executor->limits_enforced)
        strv_add_once(enforced, limit);
    if (instance->protection)
        credentials_list_enforced(executor->credentials, enforced);
    if (instance->protection && !instance->write)
        strv_add_once(enforced, "read-only-workspace");
}

int executor_run_helper(struct executor *executor, const struct helper_command *command, struct error *error)
{
    struct instance_request request = {INSTANCE_HELPER, .extra = command->view, .helper = command->program};
    const int *streams = command->streams;
    struct release release = {command->program,
                              command->argv,
                              command->environment,
                              command->directory ? command->directory : "/tmp",
                              {streams[0], streams[1], streams[2]},
                              -1};
    struct outcome outcome;
    int r;
    if ((r = executor_check_fatal(executor, error)) < 0 || (r = executor_ensure_setup(executor, error)) < 0 ||
        (r = executor_check_sandbox(executor, false, error)) < 0 ||
        (r = instance_run(executor, &request, &release, command->timeout, &outcome, error)) < 0)
        return r;
    if (outcome.ending != ENDED_BY_ITSELF)
        return error_set(error, ETIMEDOUT, "run a helper", "%s was killed at its time limit of %g s",
                         command->program, (double)command->timeout / SECOND);
    return outcome.signal ? SIGNAL_STATUS_BASE + outcome.signal : outcome.exit_code;
}

const char *executor_shell(const struct executor *executor)
{
    return executor->shell;
}

const struct strv *executor_environment(const struct executor *executor)
{
    return &executor->environment;
}

const struct view *executor_base_view(const struct executor *executor)
{
    return &executor->base;
}

const struct credentials *executor_credentials(const struct executor *executor)
{
    return executor->credentials;
}

struct network *executor_network(const struct executor *executor)
{
    return executor->network;
}

int executor_exchange(struct executor *executor, struct error *error)
{
    pthread_mutex_lock(&executor->lock);
    if (executor->exchange < 0)
        executor->exchange = executor->backend->open_shared(executor->backend_state, EXCHANGE_NAME);
    int fd = executor->exchange;
    pthread_mutex_unlock(&executor->lock);
    return fd < 0 ? error_from(error, fd, "open scratch space", "%s", EXCHANGE_PATH) : fd;
}

void executor_flush_git(struct executor *executor)
{
    git_session_flush(executor->git_session);
}

void executor_settle_git(struct executor *executor, bool ran_git, struct strv *notes)
{
    git_session_settle(executor->git_session, ran_git, notes);
}
