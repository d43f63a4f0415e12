/* What a session learns once and then holds to: that sandboxes can be built, that they cannot, or that one
 * could not be ended. */
#include "session/state.h"

#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "base/kernel.h"
#include "cgroup/defaults.h"
#include "sandbox/namespaces/shared.h"
#include "executor/network.h"

#define PREFLIGHT_PATIENCE (30 * SECOND)

struct plan session_plan(const struct session *session)
{
    return (struct plan){
        .uid = session->workspace.uid,
        .gid = session->workspace.gid,
        .landlock_abi = session->landlock_abi,
        .limits = session->policy->limits,
        .scratch_size = limits_scratch_size(&session->policy->limits),
        .shared = session->shared,
    };
}

static void set_latch(struct session *session, struct error *latch, const struct error *why)
{
    pthread_mutex_lock(&session->lock);
    if (!latch->code)
        *latch = *why;
    pthread_mutex_unlock(&session->lock);
}

static int read_latch(struct session *session, const struct error *latch, struct error *error)
{
    pthread_mutex_lock(&session->lock);
    int code = latch->code;
    if (code)
        *error = *latch;
    pthread_mutex_unlock(&session->lock);
    return -code;
}

void session_fail_fatally(struct session *session, const struct error *why)
{
    struct error fatal_error;
    (void)error_set(&fatal_error, ECHILD, "session poisoned", "nothing more is started, after this: %s: %s",
                    why->step, why->cause);
    (void)error_remedy(&fatal_error,
                       "The operator must check for a process that is left, and start a new session");
    set_latch(session, &session->fatal_error, &fatal_error);
}

int session_check_fatal(struct session *session, struct error *error)
{
    if (network_has_fatal_error(session->network)) {
        (void)error_set(error, ECHILD, "end the network helper", "its death could not be confirmed");
        session_fail_fatally(session, error);
    }
    return read_latch(session, &session->fatal_error, error);
}

/* A shortage may pass, so it is not remembered. */
static bool is_passing(const struct error *error)
{
    return error->code == ENOMEM || error->code == EAGAIN || error->code == EMFILE || error->code == ENFILE;
}

static int find_landlock(struct session *session, struct error *error)
{
    const struct policy *policy = session->policy;
    int abi = policy->waive_landlock ? 0 : sandbox_landlock_abi(error);
    if (abi < 0)
        return abi;
    session->landlock_abi = abi;
    if (!policy->require_unix_sockets || abi >= LANDLOCK_ABI_RESOLVE_UNIX)
        return 0;
    (void)error_set(error, ENOTSUP, "require unix-sockets", "it needs Landlock ABI %d, and %s %d",
                    LANDLOCK_ABI_RESOLVE_UNIX, abi ? "this kernel has" : "with Landlock waived there is",
                    abi);
    return error_remedy(error, "Use a newer kernel with Landlock, or drop --require unix-sockets");
}

static void list_enforced(struct session *session)
{
    strv_split(&session->enforced,
               "user-namespace mount-namespace pid-namespace ipc-namespace uts-namespace network-namespace "
               "cgroup-namespace no-capabilities no-new-privs rlimits seccomp",
               ' ');
    if (session->landlock_abi)
        strv_add(&session->enforced, "landlock");
    if (session->landlock_abi >= LANDLOCK_ABI_RESOLVE_UNIX)
        strv_add(&session->enforced, "unix-sockets");
    if (session->cgroups)
        cgroup_tree_list_enforced(session->cgroups, &session->enforced);
    else if (session->policy->waive_cgroup)
        cgroup_list_container_limits(&session->enforced);
}

static int find_protections(struct session *session, struct error *error)
{
    int r = find_landlock(session, error);
    if (r < 0 || session->cgroups || session->policy->waive_cgroup)
        return r;
    return cgroup_tree_open(&session->policy->limits, session->kind != SESSION_RUN, &session->workspace.roots,
                            session->while_waiting, &session->cgroups, error);
}

/* Without the protections no command can run, but the file tools can still read through a view. */
static int set_up(struct session *session, struct error *error)
{
    int r = read_latch(session, &session->sandbox_error, error) < 0 ? 0 : find_protections(session, error);
    if (r < 0 && is_passing(error))
        return r;
    if (r < 0)
        set_latch(session, &session->sandbox_error, error);
    if (session->kind != SESSION_RUN) {
        struct plan plan = session_plan(session);
        if ((r = shared_namespaces_open(&plan, &session->shared, error)) == -ECHILD)
            session_fail_fatally(session, error);
        if (r < 0 && !is_passing(error)) {
            set_latch(session, &session->sandbox_error, error);
            session->setup_error = *error;
        }
        if (r < 0)
            return r;
    }
    list_enforced(session);
    session->is_set_up = true;
    return 0;
}

int session_ensure_setup(struct session *session, struct error *error)
{
    if (session->is_set_up)
        return 0;
    pthread_mutex_lock(&session->setup);
    int r = -session->setup_error.code;
    if (r < 0)
        *error = session->setup_error;
    else if (!session->is_set_up)
        r = set_up(session, error);
    pthread_mutex_unlock(&session->setup);
    return r;
}

/* Runs the shell, in a real sandbox. */
static int preflight(struct session *session, struct error *error)
{
    struct instance *instance;
    int r = instance_build(session, &(struct instance_request){.kind = INSTANCE_PREFLIGHT}, &instance, error);
    if (r < 0)
        return r;
    char *argv[] = {"bash", "-c", "exit 42", NULL};
    struct release release = {session->shell, argv, &session->environment, "/", {-1, -1, -1}, -1};
    struct supervision supervision = {.deadline = clock_now() + PREFLIGHT_PATIENCE, .cancel_fd = -1};
    struct outcome outcome = {0};
    if ((r = sandbox_release(instance->sandbox, &release, error)) == 0)
        r = sandbox_wait(instance->sandbox, &supervision, &outcome, error);
    if (r == -ECHILD)
        session_fail_fatally(session, error);
    instance_destroy(session, instance);
    if (r < 0 || outcome.exit_code == 42)
        return r;
    (void)error_set(error, ENOEXEC, "preflight", "%s does not run in the sandbox (exit code %d, signal %d)",
                    session->shell, outcome.exit_code, outcome.signal);
    return error_remedy(error, "Show what it needs with --read, or raise the limits");
}

int session_check_sandbox(struct session *session, bool prove, struct error *error)
{
    if (!prove || session->preflighted)
        return read_latch(session, &session->sandbox_error, error);
    pthread_mutex_lock(&session->setup);
    int r = read_latch(session, &session->sandbox_error, error);
    if (r == 0 && !session->preflighted) {
        session->preflighted = (r = preflight(session, error)) == 0;
        if (r < 0 && !is_passing(error))
            set_latch(session, &session->sandbox_error, error);
    }
    pthread_mutex_unlock(&session->setup);
    return r;
}
