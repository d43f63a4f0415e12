#include "executor/instance.h"

#include <errno.h>

#include "base/alloc.h"
#include "base/path.h"
#include "executor/network.h"
#include "session/stage.h"
#include "session/state.h"
#include "view/base.h"
#include "sandbox/namespaces/planner.h"
#include "view/system.h"

static uint64_t add_identities(uint64_t sum, const struct strv *paths)
{
    STRV_FOREACH (path, paths) {
        struct stat status = {0};
        sum = sum * 31 + (lstat(path, &status) < 0 ? 0 : status.st_ino ^ status.st_dev << 32);
    }
    return sum;
}

/* A mount holds on to a file, so it goes stale when the host puts another in that file's place. */
static uint64_t fingerprint(const struct workspace *workspace)
{
    return add_identities(add_identities(add_identities(0, &workspace->roots), &workspace->writable),
                          &workspace->read);
}

static int add_roots(struct session *session, const struct instance_request *request,
                     struct instance *instance, struct error *error)
{
    AUTO_STRV struct strv protected = {0};
    AUTO_STRV struct strv repositories = {0};
    if (request->kept)
        instance->fingerprint = fingerprint(&session->workspace);
    if (request->write)
        instance->generation = undo_protected(session->undo, &protected, &repositories);
    view_add_roots(&session->workspace, request->write && !request->stage, &instance->view);
    if (request->stage)
        stage_add_view(request->stage, &instance->view);
    if (request->host_paths)
        view_add_all(&instance->view, request->host_paths);
    struct protection_request protecting = {
        .workspace = &session->workspace,
        .write = request->write,
        .git_write = request->git_write,
        .kept = request->kept,
        .more_protected = &protected,
        .more_repositories = &repositories,
    };
    return protection_open(&protecting, &instance->view, &instance->protection, error);
}

static int make_view(struct session *session, const struct instance_request *request,
                     struct instance *instance, struct error *error)
{
    const struct workspace *workspace = &session->workspace;
    struct view *view = &instance->view;
    if (request->kind != INSTANCE_FILES)
        view_add(view, VIEW_PROC, "/proc", NULL);
    if (request->kind == INSTANCE_HELPER) {
        system_complete(workspace, &session->system, view);
        view_add(view, VIEW_READ, request->helper, NULL);
        view_add(view, VIEW_SCRATCH, "/tmp", NULL);
        view_add(view, VIEW_HIDE, workspace->state_root, NULL);
        return 0;
    }
    view_add_all(view, &session->base);
    view_add(view, VIEW_FILE, "/etc/resolv.conf", network_resolver_file(session->policy));
    /* A staged call runs before anyone has agreed to it, so it may not leave settings behind either. */
    bool disposable = request->kind == INSTANCE_COMMAND && (!request->write || request->stage);
    int r = view_add_home(workspace, disposable ? HOME_DISPOSABLE : HOME_KEPT, view, error);
    return r < 0 || request->kind == INSTANCE_PREFLIGHT ? r : add_roots(session, request, instance, error);
}

static int make_cgroup(struct session *session, const struct instance_request *request,
                       struct instance *instance, struct error *error)
{
    if (!session->cgroups || request->kind == INSTANCE_FILES)
        return 0;
    int r = cgroup_create(session->cgroups, &instance->cgroup, error);
    return r < 0 || !request->memory ? r : cgroup_limit_memory(instance->cgroup, request->memory, error);
}

int instance_start_sandbox(struct session *session, enum instance_kind kind, struct sandbox **sandbox,
                           struct error *error)
{
    struct plan plan = session_plan(session);
    plan.own_network = kind == INSTANCE_HELPER;
    if (kind == INSTANCE_FILES)
        plan.landlock_abi = 0;
    return sandbox_start(&plan, sandbox, error);
}

int instance_mount_system(struct session *session, enum instance_kind kind, struct sandbox *sandbox,
                          struct error *error)
{
    int r = sandbox_mount(sandbox, &session->system_mounts, kind == INSTANCE_FILES, error);
    return r < 0 || kind == INSTANCE_FILES ? r : sandbox_mount(sandbox, &session->proc_mounts, true, error);
}

/* Each part is made while the sandbox applies the one before. */
static int build(struct session *session, const struct instance_request *request, struct instance *instance,
                 struct error *error)
{
    AUTO(mounts_free) struct mounts mounts = {0};
    int r;
    if (session->kind == SESSION_RUN)
        instance->sandbox = TAKE(session->early);
    if (!instance->sandbox &&
        ((r = instance_start_sandbox(session, request->kind, &instance->sandbox, error)) < 0 ||
         (r = instance_mount_system(session, request->kind, instance->sandbox, error)) < 0))
        return r;
    if ((r = make_view(session, request, instance, error)) < 0 ||
        (r = view_plan(&instance->view, session->shared, &mounts, error)) < 0)
        return r;
    if (request->kind == INSTANCE_FILES && !request->write)
        mounts_add(&mounts, MOUNT_FREEZE, 0, "/", NULL);
    if ((r = make_cgroup(session, request, instance, error)) < 0)
        return r;
    sandbox_admit(instance->sandbox, instance->cgroup ? cgroup_fds(instance->cgroup) : NULL);
    if ((r = sandbox_mount(instance->sandbox, &mounts, true, error)) < 0)
        return r;
    if (instance->cgroup && !atomic_exchange(&session->swept_cgroups, true))
        cgroup_tree_sweep(session->cgroups);
    if (session->kind == SESSION_RUN && instance->protection && !request->git_write &&
        (r = protection_prepare(instance->protection, error)) < 0)
        return r;
    return sandbox_await(instance->sandbox, error);
}

/* `moved` tells that the tree changed meanwhile, so that another try may succeed. */
static int try_build(struct session *session, const struct instance_request *request,
                     struct instance **instance, bool *moved, struct error *error)
{
    struct instance *made = xalloc(sizeof *made);
    made->write = request->write;
    int r = build(session, request, made, error);
    if (r == -ECHILD)
        session_fail_fatally(session, error);
    *moved = r < 0 && r != -ECHILD && made->protection && !protection_is_current(made->protection);
    if (r < 0)
        instance_destroy(session, made);
    else
        *instance = made;
    return r;
}

int instance_build(struct session *session, const struct instance_request *request,
                   struct instance **instance, struct error *error)
{
    bool moved = true;
    int r = 0;
    for (int tries = 0; moved && tries < INSTANCE_TRIES; tries++)
        r = try_build(session, request, instance, &moved, error);
    return r;
}

bool instance_is_current(struct session *session, struct instance *instance)
{
    return (!instance->write || instance->generation == undo_generation(session->undo)) &&
           protection_is_current(instance->protection) &&
           instance->fingerprint == fingerprint(&session->workspace) && !sandbox_is_broken(instance->sandbox);
}

void instance_destroy(struct session *session, struct instance *instance)
{
    struct error error;
    if (!instance)
        return;
    /* A sandbox that ran is already on its way out, and the rest is done meanwhile. One that did not has its
     * runner in the cgroup, and must go first. */
    bool ended = sandbox_has_ended(instance->sandbox);
    if (!ended && sandbox_close(TAKE(instance->sandbox), &error) < 0)
        session_fail_fatally(session, &error);
    if (cgroup_destroy(instance->cgroup, &error) < 0)
        session_fail_fatally(session, &error);
    protection_close(instance->protection);
    view_free(&instance->view);
    if (sandbox_close(instance->sandbox, &error) < 0)
        session_fail_fatally(session, &error);
    free(instance);
}
