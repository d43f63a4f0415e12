#include "session/cell.h"

#include <errno.h>

#include "base/alloc.h"
#include "base/path.h"
#include "session/network.h"
#include "session/stage.h"
#include "session/state.h"
#include "view/base.h"
#include "view/plan.h"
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

static int add_roots(struct session *session, const struct cell_request *request, struct cell *cell,
                     struct error *error)
{
    AUTO_STRV struct strv protected = {0};
    AUTO_STRV struct strv repositories = {0};
    if (request->kept)
        cell->fingerprint = fingerprint(&session->workspace);
    if (request->write)
        cell->generation = undo_protected(session->undo, &protected, &repositories);
    view_add_roots(&session->workspace, request->write && !request->stage, &cell->view);
    if (request->stage)
        stage_add_view(request->stage, &cell->view);
    if (request->host_paths)
        view_add_all(&cell->view, request->host_paths);
    struct guard_request guarding = {
        .workspace = &session->workspace,
        .write = request->write,
        .git_write = request->git_write,
        .kept = request->kept,
        .more_protected = &protected,
        .more_repositories = &repositories,
    };
    return guard_open(&guarding, &cell->view, &cell->guard, error);
}

static int make_view(struct session *session, const struct cell_request *request, struct cell *cell,
                     struct error *error)
{
    const struct workspace *workspace = &session->workspace;
    struct view *view = &cell->view;
    if (request->kind != CELL_FILES)
        view_add(view, VIEW_PROC, "/proc", NULL);
    if (request->kind == CELL_HELPER) {
        system_complete(workspace, &session->system, view);
        view_add(view, VIEW_READ, request->helper, NULL);
        view_add(view, VIEW_SCRATCH, "/tmp", NULL);
        view_add(view, VIEW_HIDE, workspace->state_root, NULL);
        return 0;
    }
    view_add_all(view, &session->base);
    view_add(view, VIEW_FILE, "/etc/resolv.conf", network_resolver_file(session->policy));
    /* A staged call runs before anyone has agreed to it, so it may not leave settings behind either. */
    bool disposable = request->kind == CELL_COMMAND && (!request->write || request->stage);
    int r = view_add_home(workspace, disposable ? HOME_DISPOSABLE : HOME_KEPT, view, error);
    return r < 0 || request->kind == CELL_PREFLIGHT ? r : add_roots(session, request, cell, error);
}

static int make_cgroup(struct session *session, const struct cell_request *request, struct cell *cell,
                       struct error *error)
{
    if (!session->cgroups || request->kind == CELL_FILES)
        return 0;
    int r = cgroup_create(session->cgroups, &cell->cgroup, error);
    return r < 0 || !request->memory ? r : cgroup_limit_memory(cell->cgroup, request->memory, error);
}

int cell_start_sandbox(struct session *session, enum cell_kind kind, struct sandbox **sandbox,
                       struct error *error)
{
    struct plan plan = session_plan(session);
    plan.own_network = kind == CELL_HELPER;
    if (kind == CELL_FILES)
        plan.landlock_abi = 0;
    return sandbox_start(&plan, sandbox, error);
}

int cell_mount_system(struct session *session, enum cell_kind kind, struct sandbox *sandbox,
                      struct error *error)
{
    int r = sandbox_mount(sandbox, &session->system_mounts, kind == CELL_FILES, error);
    return r < 0 || kind == CELL_FILES ? r : sandbox_mount(sandbox, &session->proc_mounts, true, error);
}

/* Each part is made while the sandbox applies the one before. */
static int build(struct session *session, const struct cell_request *request, struct cell *cell,
                 struct error *error)
{
    AUTO(mounts_free) struct mounts mounts = {0};
    int r;
    if (session->kind == SESSION_RUN)
        cell->sandbox = TAKE(session->early);
    if (!cell->sandbox && ((r = cell_start_sandbox(session, request->kind, &cell->sandbox, error)) < 0 ||
                           (r = cell_mount_system(session, request->kind, cell->sandbox, error)) < 0))
        return r;
    if ((r = make_view(session, request, cell, error)) < 0 ||
        (r = view_plan(&cell->view, session->shared, &mounts, error)) < 0)
        return r;
    if (request->kind == CELL_FILES && !request->write)
        mounts_add(&mounts, MOUNT_FREEZE, 0, "/", NULL);
    if ((r = make_cgroup(session, request, cell, error)) < 0)
        return r;
    sandbox_admit(cell->sandbox, cell->cgroup ? cgroup_door(cell->cgroup) : NULL);
    if ((r = sandbox_mount(cell->sandbox, &mounts, true, error)) < 0)
        return r;
    if (cell->cgroup && !atomic_exchange(&session->swept_cgroups, true))
        cgroup_tree_sweep(session->cgroups);
    if (session->kind == SESSION_RUN && cell->guard && !request->git_write &&
        (r = guard_prepare(cell->guard, error)) < 0)
        return r;
    return sandbox_await(cell->sandbox, error);
}

/* `moved` tells that the tree changed meanwhile, so that another try may succeed. */
static int try_build(struct session *session, const struct cell_request *request, struct cell **cell,
                     bool *moved, struct error *error)
{
    struct cell *made = xalloc(sizeof *made);
    made->write = request->write;
    int r = build(session, request, made, error);
    if (r == -ECHILD)
        session_poison(session, error);
    *moved = r < 0 && r != -ECHILD && made->guard && !guard_is_current(made->guard);
    if (r < 0)
        cell_destroy(session, made);
    else
        *cell = made;
    return r;
}

int cell_build(struct session *session, const struct cell_request *request, struct cell **cell,
               struct error *error)
{
    bool moved = true;
    int r = 0;
    for (int tries = 0; moved && tries < CELL_TRIES; tries++)
        r = try_build(session, request, cell, &moved, error);
    return r;
}

bool cell_is_current(struct session *session, struct cell *cell)
{
    return (!cell->write || cell->generation == undo_generation(session->undo)) &&
           guard_is_current(cell->guard) && cell->fingerprint == fingerprint(&session->workspace) &&
           !sandbox_is_broken(cell->sandbox);
}

void cell_destroy(struct session *session, struct cell *cell)
{
    struct error error;
    if (!cell)
        return;
    /* A sandbox that ran is already on its way out, and the rest is done meanwhile. One that did not has its
     * runner in the cgroup, and must go first. */
    bool ended = sandbox_has_ended(cell->sandbox);
    if (!ended && sandbox_close(TAKE(cell->sandbox), &error) < 0)
        session_poison(session, &error);
    if (cgroup_destroy(cell->cgroup, &error) < 0)
        session_poison(session, &error);
    guard_close(cell->guard);
    view_free(&cell->view);
    if (sandbox_close(cell->sandbox, &error) < 0)
        session_poison(session, &error);
    free(cell);
}
