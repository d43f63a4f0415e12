#include "protect/git_folders.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "base/resolve.h"
#include "base/text.h"
#include "git/private.h"
#include "git/settings.h"
#include "protect/held.h"
#include "protect/match.h"
#include "protect/removable.h"

static const char *obstacle(const struct workspace *workspace, const struct repository *repository)
{
    if ((!path_within(repository->tree, &workspace->writable) &&
         !workspace_is_repo(workspace, repository->tree)) ||
        (path_within(repository->common, &workspace->roots) &&
         !path_within(repository->common, &workspace->writable)))
        return "it is not among the --writable paths";
    return protect_reason(workspace, repository->tree) ? "its work tree is protected"
                                                       : git_private_obstacle(workspace, repository->common);
}

/* A sync checks the links of an index against one work tree only. */
static bool shares_its_index(const struct protect_plan *plan, const char *common)
{
    size_t trees = 0;
    for (size_t i = 0; i < plan->repository_count; i++)
        trees += plan->repositories[i].main && text_equal(plan->repositories[i].common, common);
    return trees > 1;
}

/* Work trees that share a git folder share its private copy. */
static void open_for_writing(struct protect_plan *plan, struct cleanup *cleanup,
                             const struct repository *repository)
{
    struct strv *folders = &cleanup->of[CLEANUP_SYNC], *trees = &cleanup->of[CLEANUP_MAIN_TREE];
    const char *why = shares_its_index(plan, repository->common) ? "two work trees share its index"
                                                                 : obstacle(plan->workspace, repository);
    if (why) {
        AUTO_FREE char *shown = text_visible(repository->common);
        strv_format(&plan->hints, "%s stayed read-only, whatever the call's access, because %s.", shown, why);
        return;
    }
    strv_add_once(folders, repository->common);
    if (trees->count < folders->count)
        strv_add(trees, "");
    for (size_t i = 0; repository->main && i < folders->count; i++) {
        if (text_equal(folders->items[i], repository->common) && !trees->items[i][0]) {
            free(trees->items[i]);
            trees->items[i] = xstrdup(repository->tree);
        }
    }
}

static bool is_partly_hidden(const struct workspace *workspace, const char *common)
{
    STRV_FOREACH (path, &workspace->hidden)
        if (path_beneath(path, common) || path_beneath(common, path))
            return true;
    return false;
}

static bool has_folder(const char *common, const char *name)
{
    struct identity identity;
    AUTO_FREE char *path = path_join(common, name);
    return identity_read(AT_FDCWD, path, &identity) == 0 && identity.type == S_IFDIR;
}

static bool is_partial_clone(const char *common)
{
    AUTO_FREE char *path = path_join(common, "config");
    AUTO_BUF struct buf config = {0};
    return nofollow_read(AT_FDCWD, path, GIT_CONFIG_LIMIT, &config) == 0 &&
           git_settings_format(&config).partial;
}

static void show_read_only(const struct workspace *workspace, const char *common, struct view *view)
{
    if (!path_within(common, &workspace->roots))
        view_add(view, VIEW_READ, common, NULL);
    /* Even `git status` makes LFS write there. */
    AUTO_FREE char *lfs = path_join(common, "lfs");
    if (has_folder(common, "lfs"))
        view_add(view, VIEW_SCRATCH, lfs, NULL);
}

/* Where no object folder is covered, one link does what a mount for each would. */
static void show_objects(const struct workspace *workspace, const struct strv *read_only, bool any_private,
                         struct view *view)
{
    AUTO_STRV struct strv shown = {0};
    bool any_covered = any_private;
    STRV_FOREACH (common, read_only) {
        if (is_partly_hidden(workspace, common) || !has_folder(common, "objects"))
            continue;
        strv_add(&shown, common);
        if (is_partial_clone(common)) {
            git_add_scratch_objects(common, view);
            any_covered = true;
        }
    }
    STRV_FOREACH (common, &shown)
        if (any_covered)
            git_show_real_objects(common, view);
    if (!any_covered && shown.count)
        view_add(view, VIEW_LINK, GIT_REAL_PREFIX, "/");
}

static bool has_attached_trees(const struct protect_plan *plan)
{
    AUTO_STRV struct strv trees = {0};
    removable_find(plan, &(struct strv){(char *[]){"", NULL}, 1}, &trees);
    for (size_t i = 0; i < plan->repository_count; i++)
        if (has_folder(plan->repositories[i].common, "modules"))
            return true;
    return trees.count;
}

int git_folders_show(const struct protection_request *request, struct protect_plan *plan,
                     struct cleanup *cleanup, struct view *view, struct git_leases *leases,
                     struct error *error)
{
    const struct strv *synced = &cleanup->of[CLEANUP_SYNC];
    AUTO_STRV struct strv read_only = {0};
    for (size_t i = 0; request->git != GIT_ACCESS_READ && i < plan->repository_count; i++)
        open_for_writing(plan, cleanup, &plan->repositories[i]);
    for (size_t i = 0; i < plan->repository_count; i++)
        if (!strv_has(synced, plan->repositories[i].common))
            strv_add_once(&read_only, plan->repositories[i].common);
    STRV_FOREACH (common, &read_only)
        show_read_only(plan->workspace, common, view);
    if (request->runs_command)
        show_objects(plan->workspace, &read_only, synced->count, view);
    if (request->git == GIT_ACCESS_WRITE && has_attached_trees(plan))
        strv_add(&plan->hints,
                 plan->workspace->alias
                     ? "Under --mount-at, git cannot move, remove or repair a worktree, since "
                       "it knows each by the host's path. Do that outside stile."
                     : "If git says \"Device or resource busy\": a call cannot move a "
                       "submodule or worktree. Do that outside stile. If it cannot write a submodule's .git, "
                       "pass --no-recurse-submodules, and then run `git submodule update --force`.");
    if (request->git == GIT_ACCESS_WRITE)
        strv_add(&cleanup->of[CLEANUP_GIT_WRITE], plan->workspace->path);
    if (plan->workspace->repo)
        strv_add(&cleanup->of[CLEANUP_REPO], plan->workspace->repo);
    if (synced->count)
        held_list_new(plan->workspace, &cleanup->of[CLEANUP_HELD_NEW]);
    leases->items = xalloc((synced->count + 1) * sizeof(struct git_lease *));
    for (; leases->count < synced->count; leases->count++) {
        int r = git_lease_open(request->git_session, cleanup, leases->count, view,
                               &leases->items[leases->count], error);
        if (r < 0)
            return r;
    }
    return 0;
}

void git_leases_close(struct git_leases *leases)
{
    for (size_t i = 0; i < leases->count; i++)
        git_lease_close(leases->items[i]);
    free(leases->items);
    *leases = (struct git_leases){0};
}

static bool is_shown(const struct view *view, const char *path)
{
    const struct view_entry *entry = view_find(view, path);
    return entry &&
           (view_kind_shows_host(entry->kind) || (entry->kind == VIEW_LINK && text_equal(entry->path, path)));
}

/* What --read must name for a command to reach a file that exists. To be freed; NULL if it reaches it. */
static char *find_unseen(const char *path, int access_mode, bool with_folder, const struct view *view)
{
    AUTO_STRV struct strv links = {0};
    AUTO_FREE char *real = resolve_path(path, false, &links);
    if (!real || access(real, access_mode) < 0)
        return NULL;
    if (!is_shown(view, real))
        return with_folder ? path_parent(real) : TAKE(real);
    STRV_FOREACH (link, &links)
        if (!is_shown(view, link))
            return xstrdup(path);
    return NULL;
}

static char *find_unseen_hook(const char *folder, const struct view *view)
{
    AUTO_FREE char *inside = path_join(folder, ".");
    AUTO_DIR DIR *listed = folder_open(AT_FDCWD, inside);
    char *unseen = NULL;
    for (const struct dirent *hook; listed && !unseen && (hook = folder_next(listed));) {
        AUTO_FREE char *path = path_join(folder, hook->d_name);
        if (!strchr(hook->d_name, '.') && hook->d_type != DT_DIR)
            unseen = find_unseen(path, X_OK, true, view);
    }
    return unseen;
}

static void name_unseen(const char *what, const char *unseen, const char *effect, struct strv *notes)
{
    AUTO_BUF struct buf quoted = {0};
    if (!unseen)
        return;
    text_add_quoted(&quoted, unseen);
    AUTO_FREE char *shown = text_visible(quoted.data);
    AUTO_FREE char *note =
        xformat("git skips %s that are outside the sandbox's view; --read %s would let them %s.", what, shown,
                effect);
    strv_add_once(notes, note);
}

void git_folders_name_unseen(const struct protect_plan *plan, const struct view *view, struct strv *notes)
{
    STRV_FOREACH (folder, &plan->hook_folders) {
        AUTO_FREE char *unseen = find_unseen_hook(folder, view);
        name_unseen("your hooks", unseen, "run", notes);
    }
    STRV_FOREACH (path, &plan->included) {
        AUTO_FREE char *unseen = find_unseen(path, R_OK, false, view);
        if (unseen && !path_within(unseen, &plan->workspace->hidden))
            name_unseen("the repository's included settings", unseen, "count", notes);
    }
}

void git_folders_explain(const struct protect_plan *plan, const struct view *view, struct strv *notes)
{
    AUTO_STRV struct strv folders = {0};
    for (size_t i = 0; i < plan->repository_count; i++)
        git_list_alternates(plan->repositories[i].common, &folders);
    STRV_FOREACH (folder, &folders) {
        const struct view_entry *entry = view_find(view, folder);
        if ((entry && view_kind_shows_host(entry->kind)) || access(folder, F_OK) < 0)
            continue;
        AUTO_BUF struct buf quoted = {0};
        text_add_quoted(&quoted, folder);
        AUTO_FREE char *shown = text_visible(quoted.data);
        AUTO_FREE char *note = xformat("The repository borrows objects from a folder outside the sandbox's "
                                       "view; --read %s would show it.",
                                       shown);
        strv_add_once(notes, note);
    }
}
