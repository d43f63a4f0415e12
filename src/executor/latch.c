/* What an executor learns once and then holds to: that sandboxes can be built, that they cannot, or that one
 * could not be ended. */
#include "executor/state.h"

#include <errno.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/kernel.h"

#define PREFLIGHT_PATIENCE (30 * SECOND)

static void set_latch(struct executor *executor, struct error *latch, const struct error *why)
{
    pthread_mutex_lock(&executor->lock);
    if (!latch->code)
        *latch = *why;
    pthread_mutex_unlock(&executor->lock);
}

static int read_latch(struct executor *executor, const struct error *latch, struct error *error)
{
    pthread_mutex_lock(&executor->lock);
    int code = latch->code;
    if (code)
        *error = *latch;
    pthread_mutex_unlock(&executor->lock);
    return -code;
}

void executor_fail_fatally(struct executor *executor, const struct error *why)
{
    struct error fatal_error;
    (void)error_set(&fatal_error, ECHILD, "session poisoned", "nothing more is started, after this: %s: %s",
                    why->step, why->cause);
    (void)error_remedy(&fatal_error,
                       "The operator must check for a process that is left, and start a new session");
    set_latch(executor, &executor->fatal_error, &fatal_error);
}

int executor_check_fatal(struct executor *executor, struct error *error)
{
    if (network_has_fatal_error(executor->network)) {
        (void)error_set(error, ECHILD, "end the network helper", "its death could not be confirmed");
        executor_fail_fatally(executor, error);
    }
    return read_latch(executor, &executor->fatal_error, error);
}

/* A shortage may pass, so it is not remembered. */
static bool is_passing(const struct error *error)
{
    return error->code == ENOMEM || error->code == EAGAIN || error->code == EMFILE || error->code == ENFILE;
}

static int find_landlock(struct executor *executor, struct error *error)
{
    const struct policy *policy = executor->settings.policy;
    int abi = policy->waive_landlock ? 0 : sandbox_landlock_abi(error);
    if (policy->waive_namespaces && abi < LANDLOCK_ABI_REFER) {
        (void)error_set(error, ENOTSUP, "apply Landlock",
                        "--waive namespaces needs Landlock ABI %d, and here there is %s", LANDLOCK_ABI_REFER,
                        abi < 0 ? "none" : "only ABI 1");
        return error_remedy(
            error, "Use Linux 5.19 or later with landlock in its lsm= boot option. gVisor has no Landlock");
    }
    if (abi < 0)
        return abi;
    executor->landlock_abi = abi;
    if (!policy->require_unix_sockets || policy->waive_namespaces || abi >= LANDLOCK_ABI_RESOLVE_UNIX)
        return 0;
    (void)error_set(error, ENOTSUP, "require unix-sockets", "it needs Landlock ABI %d, and %s %d",
                    LANDLOCK_ABI_RESOLVE_UNIX, abi ? "this kernel has" : "with Landlock waived there is",
                    abi);
    return error_remedy(error, "Use a newer kernel with Landlock, or drop --require unix-sockets");
}

static int find_protections(struct executor *executor, struct error *error)
{
    const struct executor_settings *settings = &executor->settings;
    struct error landlock = {0}, cgroup = {0};
    if (find_landlock(executor, &landlock) == 0)
        landlock.code = 0;
    if (executor->cgroups || settings->policy->waive_cgroup ||
        cgroup_tree_open(&settings->policy->limits, settings->shared, &settings->workspace->roots,
                         (struct scope_wait_task){executor_find_system, executor}, &executor->cgroups,
                         &cgroup) == 0)
        cgroup.code = 0;
    error_merge(&landlock, &cgroup);
    if (landlock.code)
        *error = landlock;
    return -landlock.code;
}

static int open_backend(struct executor *executor, struct error *error)
{
    const struct executor_settings *settings = &executor->settings;
    int r = settings->policy->waive_namespaces && !executor->scratch.path
                ? session_folder_open(settings->workspace, &executor->scratch, error)
                : 0;
    if (r < 0)
        return r;
    struct backend_settings wanted = {settings->workspace->uid, settings->workspace->gid,
                                      executor->landlock_abi,   settings->policy->limits,
                                      settings->shared,         &executor->cache_layers.layers,
                                      executor->scratch.path};
    r = executor->backend->open(&wanted, &executor->backend_state, error);
    if (r == 0) {
        executor_find_system(executor);
        r = executor->backend->show_system(executor->backend_state, &executor->system, error);
    }
    if (r < 0 && executor->backend->close(TAKE(executor->backend_state), error) < 0)
        return -ECHILD;
    return r;
}

/* No command will run. A sandbox is built all the same, so that the refusal names all that is missing. */
static void add_what_else_is_missing(struct executor *executor, struct error *missing)
{
    struct instance *instance = NULL;
    struct error more;
    struct instance_request request = {INSTANCE_HELPER, .helper = executor->shell};
    /* ENOTSUP is for the protection that is known to be missing. */
    if (executor->shell && instance_build(executor, &request, false, &instance, &more) < 0 &&
        more.code != ENOTSUP)
        error_merge(missing, &more);
    instance_destroy(executor, instance);
}

/* Without the protections no command can run, but the file tools can still read through a view. */
static int set_up(struct executor *executor, struct error *error)
{
    struct error missing = {0};
    int r =
        read_latch(executor, &executor->sandbox_error, error) < 0 ? 0 : find_protections(executor, &missing);
    if (r < 0 && is_passing(&missing)) {
        *error = missing;
        return r;
    }
    if ((r = open_backend(executor, error)) == -ECHILD)
        executor_fail_fatally(executor, error);
    if (r < 0 && !is_passing(error)) {
        error_merge(&missing, error);
        executor->setup_error = *error = missing;
    } else if (r == 0 && missing.code) {
        add_what_else_is_missing(executor, &missing);
    }
    if (missing.code)
        set_latch(executor, &executor->sandbox_error, &missing);
    if (r < 0)
        return r;
    if (executor->cgroups)
        cgroup_tree_list_enforced(executor->cgroups, &executor->limits_enforced);
    else if (executor->settings.policy->waive_cgroup)
        cgroup_list_container_limits(&executor->limits_enforced);
    executor->is_set_up = true;
    return 0;
}

int executor_ensure_setup(struct executor *executor, struct error *error)
{
    if (executor->is_set_up)
        return 0;
    pthread_mutex_lock(&executor->setup);
    int r = -executor->setup_error.code;
    if (r < 0)
        *error = executor->setup_error;
    else if (!executor->is_set_up)
        r = set_up(executor, error);
    pthread_mutex_unlock(&executor->setup);
    return r;
}

/* Runs the shell, in a real sandbox. */
static int preflight(struct executor *executor, struct error *error)
{
    char *argv[] = {"bash", "-c", "exit 42", NULL};
    struct release release = {executor->shell, argv, &executor->environment, "/", {-1, -1, -1}, -1};
    struct outcome outcome = {0};
    int r = instance_run(executor, &(struct instance_request){.kind = INSTANCE_PREFLIGHT}, &release,
                         PREFLIGHT_PATIENCE, &outcome, error);
    if (r < 0 || outcome.exit_code == 42)
        return r;
    (void)error_set(error, ENOEXEC, "preflight", "%s does not run in the sandbox (exit code %d, signal %d)",
                    executor->shell, outcome.exit_code, outcome.signal);
    return error_remedy(error, "Show what it needs with --read, or raise the limits");
}

int executor_check_sandbox(struct executor *executor, bool prove, struct error *error)
{
    if (!prove || executor->preflighted)
        return read_latch(executor, &executor->sandbox_error, error);
    pthread_mutex_lock(&executor->setup);
    int r = read_latch(executor, &executor->sandbox_error, error);
    if (r == 0 && !executor->preflighted) {
        executor->preflighted = (r = preflight(executor, error)) == 0;
        if (r < 0 && !is_passing(error))
            set_latch(executor, &executor->sandbox_error, error);
    }
    pthread_mutex_unlock(&executor->setup);
    return r;
}
