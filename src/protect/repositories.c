/* Finds the repositories in the roots without running git, and what their settings make git run.
 *
 * A ".git" file may have been written by a command, so it cannot be trusted to name a folder outside the
 * roots. Such a folder is shown only if it names the same work tree in turn, which no command can arrange. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"

#include "base/file.h"
#include "git/gitlinks.h"
#include "git/private.h"
#include "protect/git_settings.h"
#include "protect/names.h"
#include "protect/plan.h"
#include "protect/root_names.h"

#define NESTING_LIMIT 16

struct finder {
    struct protect_plan *plan;
    bool indexed;                 /* every ".git" is known without reading git's index */
    struct strv trees;            /* those already seen */
    struct git_references global; /* what applies to every repository */
};

/* A git folder, and the one that it shares with other work trees. */
struct git_folders {
    char *own, *common;
};

static void git_folders_free(struct git_folders *folders)
{
    free(folders->own);
    free(folders->common);
}

static void add_tree(struct finder *finder, const char *path, int depth);

/* The folder that a one-line file names, after `prefix`; NULL if it has no such line. */
static char *read_pointer(struct protect_plan *plan, const char *file, const char *prefix, const char *base)
{
    AUTO_FREE char *line = nofollow_read_line(AT_FDCWD, file);
    const char *written = line ? text_after(line, prefix) : NULL;
    if (!written)
        return NULL;
    struct identity identity;
    AUTO_FREE char *path = path_join(base, written);
    return protect_plan_resolve(plan, path, WHY_GIT, &identity);
}

static bool links_back(struct protect_plan *plan, const char *tree, const char *folder, const char *common)
{
    if (!text_equal(folder, common)) {
        AUTO_FREE char *file = path_join(folder, "gitdir"), *back = read_pointer(plan, file, "", folder);
        AUTO_FREE char *entry = path_join(tree, ".git"), *home = path_join(common, "worktrees");
        AUTO_FREE char *parent = path_parent(folder);
        return back && text_equal(back, entry) && text_equal(parent, home) &&
               !path_within(folder, &plan->workspace->roots);
    }
    struct identity identity;
    AUTO_GIT_CONFIG struct git_config config = {0};
    AUTO_FREE char *file = path_join(folder, "config");
    git_settings_read(plan, file, &config);
    const char *written = git_config_get(&config, "core.worktree");
    AUTO_FREE char *path = written ? path_join(folder, written) : NULL;
    AUTO_FREE char *back = path ? protect_plan_resolve(plan, path, NULL, &identity) : NULL;
    return back && text_equal(back, tree);
}

static void add_repository(struct protect_plan *plan, const char *tree, const char *common, bool main)
{
    plan->repositories = xresize(plan->repositories, plan->repository_count + 1, sizeof *plan->repositories);
    plan->repositories[plan->repository_count++] = (struct repository){xstrdup(tree), xstrdup(common), main};
}

static void record(struct protect_plan *plan, const char *tree, const char *folder, const char *common)
{
    const struct workspace *workspace = plan->workspace;
    bool is_shown = path_within(common, &workspace->roots) ||
                    (workspace_is_repo(workspace, tree) && path_beneath(common, tree));
    if (!is_shown &&
        (path_beneath(common, workspace->state_root) || !links_back(plan, tree, folder, common))) {
        AUTO_FREE char *shown = text_visible(common);
        if (!path_within(common, &workspace->read))
            strv_format(&plan->hints,
                        "The git folder %s is not shown, because it does not name this work tree as its own. "
                        "--read or --add-dir shows it.",
                        shown);
        return;
    }
    add_repository(plan, tree, common, text_equal(folder, common));
}

/* Protects the ".git" of a tree and the folders that it leads to. Returns whether there is one. `folders`
 * stays empty if it leads nowhere. */
static bool find_folders(struct protect_plan *plan, const char *tree, struct git_folders *folders)
{
    struct identity identity;
    AUTO_FREE char *entry = path_join(tree, ".git"),
                   *real = protect_plan_resolve(plan, entry, WHY_GIT, &identity);
    if (path_within(tree, &plan->workspace->roots)) {
        protect_plan_cover(plan, real, WHY_GIT);
        if (identity.type != S_IFDIR)
            protect_plan_add(plan, ENTRY_CONSULTED, real, NULL, &identity);
    }
    if (!identity.type)
        return false;
    folders->own = identity.type == S_IFREG ? read_pointer(plan, real, "gitdir: ", tree) : TAKE(real);
    if (!folders->own)
        return true;
    AUTO_FREE char *file = path_join(folders->own, "commondir");
    char *shared = read_pointer(plan, file, "", folders->own);
    folders->common = shared ? shared : xstrdup(folders->own);
    if (!text_equal(folders->common, entry)) {
        protect_plan_cover(plan, folders->own, WHY_GIT);
        protect_plan_cover(plan, folders->common, WHY_GIT);
    }
    return true;
}

static void protect_settings(struct finder *finder, const char *tree, const struct git_folders *folders,
                             struct git_references *references)
{
    AUTO_FREE char *config = path_join(folders->common, "config"),
                   *own = path_join(folders->own, "config.worktree");
    git_references_add_all(references, &finder->global);
    strv_add_owned(&references->hook_folders, path_join(folders->common, "hooks"));
    git_settings_follow(finder->plan, config, references);
    git_settings_follow(finder->plan, own, references);
    git_settings_cover(finder->plan, tree, references);
    strv_add_owned(&finder->plan->hook_folders, references->hooks_path
                                                    ? path_join(tree, references->hooks_path)
                                                    : path_join(folders->common, "hooks"));
}

/* A bare repository is a git folder like any other: read-only, or a private copy under git:write. */
static void add_bare(struct finder *finder, const char *folder)
{
    struct protect_plan *plan = finder->plan;
    AUTO_GIT_REFERENCES struct git_references references = {0};
    protect_plan_cover(plan, folder, "a bare repository");
    protect_settings(finder, folder, &(struct git_folders){(char *)folder, (char *)folder}, &references);
    add_repository(plan, folder, folder, false);
}

/* A push to a local path runs the hooks of the first repository among PATH/.git, PATH, PATH.git/.git and
 * PATH.git. Whatever else stands at those names, or is missing there, must not become one. */
static void add_remote(struct finder *finder, const char *written, int depth)
{
    struct protect_plan *plan = finder->plan;
    for (int suffixed = 0; suffixed < 2; suffixed++) {
        struct identity identity, inner;
        AUTO_FREE char *name = xformat("%s%s", written, suffixed ? ".git" : "");
        AUTO_FREE char *path = protect_plan_resolve(plan, name, "a link to a git remote", &identity);
        AUTO_FREE char *entry = path_join(path, ".git");
        bool has_entry = identity_read(AT_FDCWD, entry, &inner) == 0 && inner.type;
        bool is_bare = !has_entry && git_looks_bare(path);
        if (!path_within(path, &plan->workspace->writable) || strv_has(&finder->trees, path)) {
            /* No call can write it, or it is protected already. */
        } else if (is_bare) {
            strv_add(&finder->trees, path);
            add_bare(finder, path);
        } else if (identity.type == S_IFDIR) {
            add_tree(finder, path, depth + 1);
            if (!has_entry)
                strv_add(&plan->not_bare, path);
        } else {
            protect_plan_cover(plan, path, "a git remote, whose hooks a push on the host runs");
        }
        if (has_entry || is_bare || identity.type == S_IFREG)
            return;
    }
}

static void add_remotes(struct finder *finder, const char *tree, const struct git_references *references,
                        int depth)
{
    AUTO_STRV struct strv remotes = {0};
    git_references_list_remotes(references, finder->plan->workspace->home, &remotes);
    STRV_FOREACH (remote, &remotes) {
        AUTO_FREE char *path = path_join(tree, remote);
        for (size_t length = strlen(path); length > 1 && path[length - 1] == '/';)
            path[--length] = '\0';
        add_remote(finder, path, depth);
    }
}

static void add_inner_tree(struct finder *finder, const char *tree, const char *written, int depth)
{
    AUTO_FREE char *path = path_clean(tree, written);
    if (path_beneath(path, tree))
        add_tree(finder, path, depth + 1);
}

static void add_submodules(struct finder *finder, const char *tree, int depth)
{
    static const char *const paths[] = {"submodule.*.path", NULL};
    AUTO_GIT_CONFIG struct git_config config = {0};
    AUTO_FREE char *file = path_join(tree, ".gitmodules");
    git_settings_read(finder->plan, file, &config);
    for (size_t i = 0; i < config.count; i++)
        if (config.settings[i].value && text_matches_any(config.settings[i].name, paths))
            add_inner_tree(finder, tree, config.settings[i].value, depth);
}

static void add_gitlinks(struct finder *finder, const char *tree, const struct git_folders *folders,
                         size_t hash_size, int depth)
{
    struct protect_plan *plan = finder->plan;
    AUTO_STRV struct strv paths = {0};
    int r = git_gitlinks_list(plan->workspace, folders->own, hash_size, &paths);
    if (r < 0 && !plan->error.code) {
        AUTO_FREE char *shown = text_visible(folders->own);
        (void)error_from(&plan->error, r, "find nested repositories", "cannot read the index in %s", shown);
    }
    STRV_FOREACH (path, &paths)
        add_inner_tree(finder, tree, path, depth);
}

/* Other work trees of the repository that lie in a root. One whose folder is gone is only a leftover. */
static void add_linked_trees(struct finder *finder, const char *common, int depth)
{
    AUTO_FREE char *home = path_join(common, "worktrees");
    AUTO_DIR DIR *listed = folder_open(AT_FDCWD, home);
    for (const struct dirent *entry; listed && (entry = folder_next(listed));) {
        AUTO_FREE char *folder = path_join(home, entry->d_name), *file = path_join(folder, "gitdir");
        AUTO_FREE char *line = nofollow_read_line(AT_FDCWD, file),
                       *back = line ? path_clean(folder, line) : NULL;
        AUTO_FREE char *tree = back ? path_parent(back) : NULL;
        if (tree && path_within(tree, &finder->plan->workspace->roots) && access(back, F_OK) == 0)
            add_tree(finder, tree, depth + 1);
    }
}

/* A linked work tree shares the hooks of its repository, and those read their settings from its top. */
static void protect_names_if_linked(struct protect_plan *plan, const char *tree,
                                    const struct git_folders *folders)
{
    if (!text_equal(folders->own, folders->common) && path_within(tree, &plan->workspace->roots) &&
        !strv_has(&plan->workspace->roots, tree))
        root_names_plan(plan, tree);
}

/* Returns whether the folder has a ".git". */
static bool examine(struct finder *finder, const char *tree, int depth)
{
    struct protect_plan *plan = finder->plan;
    struct identity identity;
    AUTO(git_folders_free) struct git_folders folders = {0};
    AUTO_GIT_REFERENCES struct git_references references = {0};
    if (!find_folders(plan, tree, &folders))
        return false;
    if (folders.common &&
        (path_within(tree, &plan->workspace->roots) || workspace_is_repo(plan->workspace, tree)) &&
        identity_read(AT_FDCWD, folders.common, &identity) == 0 && identity.type == S_IFDIR)
        record(plan, tree, folders.own, folders.common);
    add_submodules(finder, tree, depth);
    if (!folders.common || !plan->write)
        return true;
    protect_settings(finder, tree, &folders, &references);
    protect_names_if_linked(plan, tree, &folders);
    add_remotes(finder, tree, &references, depth);
    if (!finder->indexed) {
        add_gitlinks(finder, tree, &folders, references.sha256 ? 32 : 20, depth);
        add_linked_trees(finder, folders.common, depth);
    }
    return true;
}

static void add_tree(struct finder *finder, const char *path, int depth)
{
    struct identity identity;
    if (depth > NESTING_LIMIT || finder->plan->error.code)
        return;
    AUTO_FREE char *tree = protect_plan_resolve(finder->plan, path, WHY_GIT, &identity);
    if (!path_within(tree, &finder->plan->workspace->roots) || strv_has(&finder->trees, tree))
        return;
    strv_add(&finder->trees, tree);

    examine(finder, tree, depth);
}

/* A root may be one folder of a repository, which can keep its hooks or submodules there. */
static void add_enclosing(struct finder *finder, const char *root)
{
    AUTO_FREE char *tree = xstrdup(root);
    for (char *slash; (slash = strrchr(tree, '/')) && slash > tree;) {
        struct identity identity;
        *slash = '\0';
        AUTO_FREE char *entry = path_join(tree, ".git");
        if (identity_read(AT_FDCWD, entry, &identity) == 0 && identity.type) {
            if (!strv_has(&finder->trees, tree))
                examine(finder, tree, 0);
            return;
        }
    }
}

static void add_root(struct finder *finder, const char *root)
{
    struct protect_plan *plan = finder->plan;
    add_tree(finder, root, 0);
    if (!plan->write && plan->workspace->repo && text_equal(root, plan->workspace->path))
        add_enclosing(finder, root);
    if (!plan->write)
        return;
    git_settings_cover(plan, root, &finder->global);
    add_enclosing(finder, root);
    if (git_looks_bare(root))
        add_bare(finder, root);
    else if (path_within(root, &plan->workspace->writable))
        strv_add(&plan->not_bare, root);
}

static bool has_repository(const struct protect_plan *plan, const char *common)
{
    for (size_t i = 0; i < plan->repository_count; i++)
        if (text_equal(plan->repositories[i].common, common))
            return true;
    return false;
}

/* Where a submodule would be checked out, to be freed. The host's git obeys core.worktree. Without that it
 * takes the folder of whichever ".git" leads there, and adopt.c checks the index's links against each. */
static char *find_idle_tree(struct protect_plan *plan, const char *outer, const char *folder,
                            const char *name)
{
    AUTO_GIT_CONFIG struct git_config own = {0}, listed = {0};
    AUTO_FREE char *config = path_join(folder, "config"), *list = path_join(outer, ".gitmodules"),
                   *key = xformat("submodule.%s.path", name);
    git_settings_read(plan, config, &own);
    const char *path = git_config_get(&own, "core.worktree");
    if (path)
        return path_clean(folder, path);
    git_settings_read(plan, list, &listed);
    path = git_config_get(&listed, key);
    return path_clean(outer, path ? path : name);
}

/* A submodule's git folder outlasts its work tree, and a call may check that out again. */
static void add_idle_modules(struct finder *finder, const char *outer, const char *common)
{
    struct protect_plan *plan = finder->plan;
    AUTO_STRV struct strv modules = {0};
    AUTO_CLOSE int fd = nofollow_open_folder(AT_FDCWD, common);
    if (fd >= 0)
        git_private_list_modules(fd, "", &modules);
    STRV_FOREACH (module, &modules) {
        struct identity identity;
        AUTO_GIT_REFERENCES struct git_references references = {0};
        AUTO_FREE char *folder = path_join(common, module);
        if (has_repository(plan, folder))
            continue;
        AUTO_FREE char *tree = find_idle_tree(plan, outer, folder, module + strlen("modules/")),
                       *entry = path_join(tree, ".git");
        AUTO_FREE char *real = protect_plan_resolve(plan, entry, NULL, &identity);
        if (identity.type || !text_equal(real, entry) || !path_beneath(tree, outer) ||
            !path_within(tree, &plan->workspace->writable))
            continue;
        add_tree(finder, tree, 0);
        protect_settings(finder, tree, &(struct git_folders){folder, folder}, &references);
        add_repository(plan, tree, folder, true);
    }
}

static void finder_free(struct finder *finder)
{
    strv_free(&finder->trees);
    git_references_free(&finder->global);
}

void protect_plan_repositories(struct protect_plan *plan, const struct protection_request *request)
{
    const struct strv *more = request->more_repositories;
    AUTO(finder_free) struct finder finder = {plan, request->indexed};
    if (plan->write)
        git_settings_follow_global(plan, &finder.global);
    STRV_FOREACH (root, &plan->workspace->roots)
        add_root(&finder, root);
    for (size_t i = 0; more && i < more->count; i++)
        add_tree(&finder, more->items[i], 0);
    /* Last, so that a work tree that is there counts before any that .gitmodules names. */
    for (size_t i = 0; plan->write && request->git != GIT_ACCESS_READ && i < plan->repository_count; i++)
        if (plan->repositories[i].main)
            add_idle_modules(&finder, plan->repositories[i].tree, plan->repositories[i].common);
}

void protect_plan_work_tree(struct protect_plan *plan, const char *tree)
{
    AUTO(finder_free) struct finder finder = {plan};
    AUTO(git_folders_free) struct git_folders folders = {0};
    AUTO_GIT_REFERENCES struct git_references references = {0};
    git_settings_follow_global(plan, &finder.global);
    if (!find_folders(plan, tree, &folders) || !folders.common)
        return;
    protect_settings(&finder, tree, &folders, &references);
    protect_names_if_linked(plan, tree, &folders);
    add_remotes(&finder, tree, &references, NESTING_LIMIT);
}

char *protect_nearest_tree(const struct workspace *workspace, const char *path)
{
    AUTO_FREE char *tree = path_parent(path);
    for (; path_within(tree, &workspace->roots) && !strv_has(&workspace->roots, tree);
         *strrchr(tree, '/') = '\0') {
        AUTO_FREE char *entry = path_join(tree, ".git");
        if (faccessat(AT_FDCWD, entry, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
            return TAKE(tree);
    }
    return NULL;
}
