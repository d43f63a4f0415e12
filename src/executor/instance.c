/* Building and destroying one instance. */
#include "executor/state.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/kernel.h"
#include "base/path.h"
#include "cgroup/control.h"
#include "view/base.h"
#include "view/home_links.h"
#include "view/search.h"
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
static uint64_t fingerprint(const struct executor *executor, const struct instance *instance)
{
    const struct workspace *workspace = executor->settings.workspace;
    /* The toolchains between the two have a fingerprint of their own. */
    const struct view system = {executor->base.entries, executor->tools.first};
    const struct view rest = {executor->base.entries + executor->tools.end,
                              executor->base.count - executor->tools.end};
    uint64_t base = view_fingerprint_base(&system, &executor->system_folders) * 31 +
                    view_fingerprint_base(&rest, &(struct strv){0});
    AUTO_STRV struct strv seeds = {0};
    /* So does an overlay, on what was looked up in the private HOME to build it. */
    for (size_t i = 0; !instance->write && i < instance->view.count; i++)
        if (instance->view.entries[i].kind == VIEW_SEED &&
            path_beneath(instance->view.entries[i].path, workspace->home))
            strv_format(&seeds, "%s/home/%s", workspace->state,
                        path_beneath(instance->view.entries[i].path, workspace->home));
    /* The backend sorts the view later. */
    strv_sort(&seeds);
    base = add_identities(base, &seeds);
    return add_identities(add_identities(add_identities(base, &workspace->roots), &workspace->writable),
                          &workspace->read);
}

static uint64_t findings(const struct executor *executor, struct strv *protected, struct strv *repositories)
{
    return executor->settings.findings(executor->settings.network.context, protected, repositories);
}

static int add_roots(struct executor *executor, const struct instance_request *request, bool kept,
                     struct instance *instance, struct error *error)
{
    AUTO_STRV struct strv protected = {0};
    AUTO_STRV struct strv repositories = {0};
    if (kept)
        instance->fingerprint = fingerprint(executor, instance);
    if (request->write)
        instance->generation = findings(executor, &protected, &repositories);
    view_add_roots(executor->settings.workspace, request->write && !request->staged, &instance->view);
    /* To stile itself the alias is a link. A command such as `find` would stop at one. */
    if (executor->settings.workspace->alias && request->kind == INSTANCE_COMMAND)
        view_add(&instance->view, VIEW_MIRROR, executor->settings.workspace->alias,
                 executor->settings.workspace->path);
    struct protection_request protecting = {
        .workspace = executor->settings.workspace,
        .write = request->write,
        .git = request->git,
        .git_session = executor->git_session,
        .removed_trees = request->removed_trees,
        .kept = kept,
        .runs_command = request->kind == INSTANCE_COMMAND,
        .sockets_are_held = executor->landlock_abi >= LANDLOCK_ABI_RESOLVE_UNIX ||
                            executor->settings.policy->waive_namespaces,
        .indexed = instance->generation != 0,
        .more_protected = &protected,
        .more_repositories = &repositories,
    };
    return protection_open(&protecting, &instance->view, &instance->protection, error);
}

/* In a session of hours, the user may change their address, ask for signatures or ignore one more secret. */
static void add_base(const struct executor *executor, struct instance *instance)
{
    const struct view *base = &executor->base;
    if (!executor->settings.shared) {
        view_add_all(&instance->view, base);
        strv_add_all(&instance->git_sources.copied, &executor->git_sources.copied);
        strv_add_all(&instance->git_sources.notes, &executor->git_sources.notes);
        hook_inputs_add_all(&instance->git_sources.hook_inputs, &executor->git_sources.hook_inputs);
        return;
    }
    view_add_all(&instance->view, &(struct view){base->entries, executor->tools.first});
    instance->toolchains = toolchains_show(executor->toolchains, &instance->view);
    view_add_all(&instance->view, &(struct view){base->entries + executor->tools.end,
                                                 executor->git_first - executor->tools.end});
    git_identity_add(executor->settings.workspace, credentials_config(executor->credentials), &instance->view,
                     &instance->git_sources);
    view_extend_file(&instance->view, GIT_SETTINGS_PATH, executor->git_addition);
    view_add_all(&instance->view,
                 &(struct view){base->entries + executor->git_end, base->count - executor->git_end});
}

static int make_view(struct executor *executor, const struct instance_request *request, bool kept,
                     struct instance *instance, struct error *error)
{
    const struct workspace *workspace = executor->settings.workspace;
    struct view *view = &instance->view;
    if (request->extra)
        view_add_all(view, request->extra);
    if (request->kind != INSTANCE_FILES)
        view_add(view, VIEW_PROC, "/proc", NULL);
    if (request->kind == INSTANCE_HELPER) {
        system_complete(workspace, &executor->system, view);
        view_add_all(view, &executor->certificates);
        view_add(view, VIEW_READ, request->helper, NULL);
        view_add(view, VIEW_SCRATCH, "/tmp", NULL);
        view_add(view, VIEW_HIDE, workspace->state_root, NULL);
        return 0;
    }
    add_base(executor, instance);
    view_add(view, VIEW_FILE, "/etc/resolv.conf", network_resolver_file(executor->settings.policy));
    /* A staged call runs before anyone has agreed to it, so it may not leave settings behind either. */
    bool disposable = request->kind == INSTANCE_COMMAND && (!request->write || request->staged);
    int r = view_add_home(workspace, disposable ? HOME_DISPOSABLE : HOME_KEPT, view, error);
    const struct git_sources *sources =
        executor->settings.shared ? &instance->git_sources : &executor->git_sources;
    /* A file tool's view serves many calls, and has no end at which its changes could be kept. */
    git_global_show(workspace, request->kind == INSTANCE_COMMAND ? buf_text(&sources->global) : NULL, view,
                    &instance->git_global);
    view_add_links(&workspace->way, view);
    if (disposable)
        home_links_clear_way(workspace, view);
    return r < 0 || request->kind == INSTANCE_PREFLIGHT ? r
                                                        : add_roots(executor, request, kept, instance, error);
}

static int make_cgroup(struct executor *executor, const struct instance_request *request,
                       struct instance *instance, struct error *error)
{
    /* With the cgroup waived, these are a container's limits, and its own cgroup is all that is mounted. */
    if (!executor->cgroups && executor->limits_enforced.count && request->kind == INSTANCE_COMMAND)
        view_add(&instance->view, VIEW_READ, CGROUP_MOUNT, NULL);
    if (!executor->cgroups || request->kind == INSTANCE_FILES)
        return 0;
    int r = instance->cgroup ? 0 : cgroup_create(executor->cgroups, &instance->cgroup, error);
    if (r == 0 && request->kind == INSTANCE_COMMAND)
        return cgroup_show(instance->cgroup, &instance->view, error);
    return r < 0 || !request->memory ? r : cgroup_limit_memory(instance->cgroup, request->memory, error);
}

static enum sandbox_use use_of(const struct instance_request *request)
{
    if (request->kind == INSTANCE_FILES)
        return request->write ? SANDBOX_FILES : SANDBOX_FILES_TO_READ;
    return request->kind == INSTANCE_HELPER ? SANDBOX_OFFLINE : SANDBOX_COMMAND;
}

static unsigned guarantees_needed(const struct executor *executor, enum instance_kind kind)
{
    const struct policy *policy = executor->settings.policy;
    if (kind == INSTANCE_FILES)
        return executor->backend->file_guarantees;
    return executor->backend->guarantees | GUARANTEES_PROCESS |
           (policy->waive_landlock ? 0 : GUARANTEE_LANDLOCK) |
           (policy->require_unix_sockets ? GUARANTEE_UNIX_SOCKETS : 0);
}

static int refuse_missing(unsigned missing, struct error *error)
{
    AUTO_STRV struct strv names = {0};
    guarantees_list(missing, &names);
    AUTO_FREE char *list = strv_join(&names, ", ");
    (void)error_set(error, ENOTSUP, "confine the command", "the policy needs %s, which the sandbox lacks",
                    list);
    return error_remedy(error, "Run `stile doctor`");
}

/* Namespaces and system mounts take about as long as planning the view and judging and recording the command,
 * so the two run side by side. Whatever fails here fails again for the call, which reports it. */
void instance_start_early(struct executor *executor)
{
    const struct backend *backend = executor->backend;
    struct error error;
    if (executor_ensure_setup(executor, &error) < 0 || executor_check_sandbox(executor, false, &error) < 0)
        return;
    struct instance *made = xalloc(sizeof *made);
    int r = backend->start(executor->backend_state, SANDBOX_COMMAND, &made->sandbox, &error);
    if (r == 0 && backend->give_cgroup &&
        (!executor->cgroups || (r = cgroup_create(executor->cgroups, &made->cgroup, &error)) == 0))
        backend->give_cgroup(made->sandbox, made->cgroup ? cgroup_fds(made->cgroup) : NULL);
    if (r == -ECHILD)
        executor_fail_fatally(executor, &error);
    if (r < 0)
        instance_destroy(executor, made);
    else
        executor->early = made;
}

static bool keeps_settings(const struct instance *instance)
{
    return instance->git_global.given && instance->write && !instance->staged;
}

static int open_settings(struct instance *instance)
{
    int *folder = &instance->git_global.folder;
    if (*folder < 0)
        *folder = root_open_scratch(sandbox_root(instance->sandbox), GIT_GLOBAL_FOLDER);
    return *folder < 0 && *folder != -EAGAIN ? *folder : 0;
}

/* Each part is made while the sandbox applies the one before. */
static int build(struct executor *executor, const struct instance_request *request, bool kept,
                 struct instance *instance, struct error *error)
{
    const struct backend *backend = executor->backend;
    int r;
    if ((!instance->sandbox &&
         (r = backend->start(executor->backend_state, use_of(request), &instance->sandbox, error)) < 0) ||
        (r = make_view(executor, request, kept, instance, error)) < 0 ||
        (r = make_cgroup(executor, request, instance, error)) < 0 ||
        (r = backend->apply(instance->sandbox, &instance->view,
                            instance->cgroup ? cgroup_fds(instance->cgroup) : NULL, error)) < 0)
        return r;
    if (instance->cgroup && !atomic_exchange(&executor->swept_cgroups, true))
        cgroup_tree_sweep(executor->cgroups);
    if (!executor->settings.shared && instance->protection &&
        (r = protection_prepare(instance->protection, error)) < 0)
        return r;
    if ((r = backend->await(instance->sandbox, &instance->guarantees, error)) < 0)
        return r;
    /* Its mounts are gone once the command has ended. */
    if (keeps_settings(instance) && (r = open_settings(instance)) < 0)
        return error_from(error, r, "copy git's settings", "cannot open " GIT_GLOBAL_FOLDER);
    unsigned missing = guarantees_needed(executor, request->kind) & ~instance->guarantees;
    return missing ? refuse_missing(missing, error) : 0;
}

static bool has_current_toolchains(const struct executor *executor, const struct instance *instance)
{
    return !executor->toolchains || instance->toolchains == toolchains_show(executor->toolchains, NULL);
}

/* `moved` tells that the tree changed meanwhile, so that another try may succeed. */
static int try_build(struct executor *executor, const struct instance_request *request, bool kept,
                     struct instance **instance, bool *moved, struct error *error)
{
    struct instance *made =
        request->kind == INSTANCE_COMMAND ? atomic_exchange(&executor->early, NULL) : NULL;
    made = made ?: xalloc(sizeof *made);
    made->write = request->write;
    made->staged = request->staged;
    int r = build(executor, request, kept, made, error);
    if (r == -ECHILD)
        executor_fail_fatally(executor, error);
    *moved = r < 0 && r != -ECHILD && made->protection &&
             (!protection_is_current(made->protection) || !has_current_toolchains(executor, made));
    if (r < 0)
        instance_destroy(executor, made);
    else
        *instance = made;
    return r;
}

int instance_build(struct executor *executor, const struct instance_request *request, bool kept,
                   struct instance **instance, struct error *error)
{
    bool moved = true;
    int r = 0;
    for (int tries = 0; moved && tries < INSTANCE_TRIES; tries++)
        r = try_build(executor, request, kept, instance, &moved, error);
    return r;
}

bool instance_is_current(struct executor *executor, struct instance *instance)
{
    return (!instance->write || instance->generation == findings(executor, NULL, NULL)) &&
           protection_is_current(instance->protection) &&
           instance->fingerprint == fingerprint(executor, instance) &&
           has_current_toolchains(executor, instance) && git_sources_are_current(&instance->git_sources) &&
           git_global_is_current(executor->settings.workspace, &instance->git_global) &&
           sandbox_is_current(instance->sandbox);
}

void executor_keep_settings(const struct executor *executor, struct instance *instance, struct strv *notes)
{
    if (!keeps_settings(instance))
        return;
    int r = open_settings(instance) ?: git_global_save(executor->settings.workspace, &instance->git_global);
    if (r < 0)
        strv_format(notes, "What the command wrote to ~/.gitconfig was not kept: %s.",
                    r == -EBADMSG ? "git could not read it" : strerror(-r));
}

void instance_destroy(struct executor *executor, struct instance *instance)
{
    struct error error;
    if (!instance)
        return;
    /* A sandbox that ran is already on its way out, and the rest is done meanwhile. One that did not has its
     * runner in the cgroup, and must go first. */
    bool ended = sandbox_has_ended(instance->sandbox);
    if (!ended && sandbox_close(TAKE(instance->sandbox), &error) < 0)
        executor_fail_fatally(executor, &error);
    if (cgroup_destroy(instance->cgroup, &error) < 0)
        executor_fail_fatally(executor, &error);
    protection_close(instance->protection);
    view_free(&instance->view);
    git_sources_free(&instance->git_sources);
    git_global_free(&instance->git_global);
    if (sandbox_close(instance->sandbox, &error) < 0)
        executor_fail_fatally(executor, &error);
    free(instance);
}

int instance_run(struct executor *executor, const struct instance_request *request,
                 const struct release *release, int64_t timeout, struct outcome *outcome, struct error *error)
{
    struct instance *instance;
    int r = instance_build(executor, request, false, &instance, error);
    if (r < 0)
        return r;
    struct supervision supervision = {.deadline = timeout ? clock_now() + timeout : 0, .cancel_fd = -1};
    if ((r = sandbox_release(instance->sandbox, release, error)) == 0)
        r = sandbox_wait(instance->sandbox, &supervision, outcome, error);
    if (r == -ECHILD)
        executor_fail_fatally(executor, error);
    instance->users = 1;
    executor_return(executor, instance);
    return r;
}
