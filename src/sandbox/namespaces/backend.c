#include "sandbox/backend.h"

#include <fcntl.h>
#include <linux/openat2.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "cgroup/defaults.h"
#include "sandbox/namespaces/planner.h"
#include "sandbox/namespaces/shared.h"
#include "sandbox/namespaces/spawn.h"

struct backend_state {
    struct plan plan;
    struct shared_namespaces *shared;
    struct mounts system, proc;
};

static int open_state(const struct backend_settings *settings, struct backend_state **state,
                      struct error *error)
{
    AUTO_FREE struct backend_state *made = xalloc(sizeof *made);
    made->plan = (struct plan){settings->uid, settings->gid, settings->landlock_abi, settings->limits,
                               limits_scratch_size(&settings->limits)};
    int r = settings->shared ? shared_namespaces_open(&made->plan, &made->shared, error) : 0;
    made->plan.shared = made->shared;
    if (r == 0)
        *state = TAKE(made);
    return r;
}

static int show_system(struct backend_state *state, const struct view *system, struct error *error)
{
    plan_system(system, &state->system);
    return plan_proc(state->plan.uid == 0, &state->proc, error);
}

static int open_shared(struct backend_state *state, const char *name)
{
    return fd_open(state->shared->scratch, name, O_RDONLY | O_DIRECTORY, 0, RESOLVE_NO_SYMLINKS);
}

static void close_state(struct backend_state *state)
{
    shared_namespaces_close(state->shared);
    mounts_free(&state->system);
    mounts_free(&state->proc);
    free(state);
}

static int start(struct backend_state *state, enum sandbox_use use, struct sandbox **sandbox,
                 struct error *error)
{
    bool runs = use == SANDBOX_COMMAND || use == SANDBOX_OFFLINE;
    struct plan plan = state->plan;
    plan.own_network = use == SANDBOX_OFFLINE;
    plan.landlock_abi = runs ? plan.landlock_abi : 0;
    int r = sandbox_start(&plan, sandbox, error);
    if (r < 0)
        return r;
    (*sandbox)->use = use;
    (*sandbox)->shared = state->shared;
    r = sandbox_mount(*sandbox, &state->system, !runs, error);
    return r < 0 || !runs ? r : sandbox_mount(*sandbox, &state->proc, true, error);
}

static int apply(struct sandbox *sandbox, struct view *view, const struct cgroup_fds *cgroup,
                 struct error *error)
{
    AUTO(mounts_free) struct mounts mounts = {0};
    int r = plan_view(view, sandbox->shared, &mounts, error);
    if (r < 0)
        return r;
    if (sandbox->use == SANDBOX_FILES_TO_READ)
        mounts_add(&mounts, MOUNT_FREEZE, 0, "/", NULL);
    sandbox_admit(sandbox, cgroup);
    return sandbox_mount(sandbox, &mounts, true, error);
}

const struct backend namespaces_backend = {open_state, show_system, open_shared,  close_state,
                                           start,      apply,       sandbox_await};
