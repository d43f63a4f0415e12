/* Finds the repositories in the roots without running git, and what their settings make git run.
 *
 * A ".git" file may have been written by a command, so it cannot be trusted to name a folder outside the
 * roots. Such a folder is shown only if it names the same work tree in turn, which no command can arrange. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "git/config.h"
#include "git/gitlinks.h"
#include "protect/plan.h"

#define METADATA "git metadata"
#define HOOK "a hook that the host's git runs"
#define INCLUDE_LIMIT 10 /* as in git */
#define NESTING_LIMIT 16

struct finder {
    struct protect_plan *plan;
    struct strv trees, configs; /* those already seen */
    struct strv global_hooks;   /* hook paths that apply to every repository, as written */
};

/* Returns whether the file is there. */
static bool read_config(struct protect_plan *plan, const char *path, struct git_config *config)
{
    struct identity identity;
    AUTO_FREE char *real = protect_plan_resolve(plan, path, NULL, &identity);
    AUTO_BUF struct buf text = {0};
    protect_plan_add(plan, ENTRY_CONSULTED, real, NULL, &identity);
    int r = identity.type == S_IFREG ? nofollow_read(AT_FDCWD, real, GIT_CONFIG_LIMIT, &text) : -ENOENT;
    if (r == 0)
        git_config_parse(text.data, text.length, config);
    if ((r == -EFBIG || config->count > GIT_CONFIG_COUNT_LIMIT) && plan->write && !plan->error.code) {
        AUTO_FREE char *shown = text_visible(path);
        error_set(&plan->error, EFBIG, "read git's settings", "%s is too large to check", shown);
    }
    return identity.type != 0;
}

static char *expand(const struct protect_plan *plan, const char *base, const char *path)
{
    const char *in_home = text_after(path, "~/");
    return path_join(in_home ? plan->workspace->home : base, in_home ? in_home : path);
}

/* Protects a config file and all that it may include, whatever the condition, and collects its hook paths. */
static void follow_config(struct finder *finder, const char *path, struct strv *hooks, int depth)
{
    static const char *const includes[] = {"include.path", "includeif.*.path", NULL};
    AUTO_GIT_CONFIG struct git_config config = {0};
    AUTO_FREE char *folder = path_parent(path);
    if (depth > INCLUDE_LIMIT || strv_has(&finder->configs, path) || finder->plan->error.code)
        return;
    strv_add(&finder->configs, path);
    protect_plan_cover(finder->plan, path, "part of git's configuration");
    read_config(finder->plan, path, &config);
    for (size_t i = 0; i < config.count; i++) {
        const char *name = config.settings[i].name, *value = config.settings[i].value;
        if (!value || !value[0])
            continue;
        if (text_equal(name, "core.hookspath") || (text_equal(name, "core.fsmonitor") && strchr(value, '/')))
            strv_add_once(hooks, value);
        if (text_matches_any(name, includes)) {
            AUTO_FREE char *included = expand(finder->plan, folder, value);
            follow_config(finder, included, hooks, depth + 1);
        }
    }
}

static void protect_hooks(struct protect_plan *plan, const char *tree, const struct strv *hooks)
{
    STRV_FOREACH (written, hooks) {
        struct identity identity;
        AUTO_FREE char *path = expand(plan, tree, written);
        AUTO_FREE char *real = protect_plan_resolve(plan, path, HOOK, &identity);
        protect_plan_cover(plan, real, HOOK);
        if (identity.type == S_IFDIR)
            protect_plan_cover_links(plan, real, HOOK);
    }
}

static void protect_settings(struct finder *finder, const char *tree, const char *folder, const char *common)
{
    AUTO_STRV struct strv hooks = {0};
    AUTO_FREE char *config = path_join(common, "config"), *own = path_join(folder, "config.worktree");
    strv_add_all(&hooks, &finder->global_hooks);
    strv_add_owned(&hooks, path_join(common, "hooks"));
    strv_free(&finder->configs);
    follow_config(finder, config, &hooks, 0);
    follow_config(finder, own, &hooks, 0);
    protect_hooks(finder->plan, tree, &hooks);
}

/* The folder that a one-line file names, after `prefix`; NULL if it has no such line. */
static char *read_pointer(struct protect_plan *plan, const char *file, const char *prefix, const char *base)
{
    AUTO_FREE char *line = nofollow_read_line(AT_FDCWD, file);
    const char *written = line ? text_after(line, prefix) : NULL;
    if (!written)
        return NULL;
    struct identity identity;
    AUTO_FREE char *path = path_join(base, written);
    return protect_plan_resolve(plan, path, METADATA, &identity);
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
    read_config(plan, file, &config);
    const char *written = git_config_get(&config, "core.worktree");
    AUTO_FREE char *path = written ? path_join(folder, written) : NULL;
    AUTO_FREE char *back = path ? protect_plan_resolve(plan, path, NULL, &identity) : NULL;
    return back && text_equal(back, tree);
}

static void record(struct protect_plan *plan, const char *tree, const char *folder, const char *common)
{
    const struct workspace *workspace = plan->workspace;
    if (!path_within(common, &workspace->roots) &&
        (path_beneath(common, workspace->state_root) || !links_back(plan, tree, folder, common))) {
        AUTO_FREE char *shown = text_visible(common);
        if (!path_within(common, &workspace->read))
            strv_format(&plan->hints,
                        "The git folder %s is not shown, because it does not name this work tree as its own. "
                        "--read or --add-dir shows it.",
                        shown);
        return;
    }
    plan->repositories = xresize(plan->repositories, plan->repository_count + 1, sizeof *plan->repositories);
    plan->repositories[plan->repository_count++] =
        (struct repository){xstrdup(tree), xstrdup(common), text_equal(folder, common)};
}

/* Returns whether the folder has a ".git". */
static bool examine(struct finder *finder, const char *tree)
{
    struct protect_plan *plan = finder->plan;
    struct identity identity;
    AUTO_FREE char *entry = path_join(tree, ".git"),
                   *real = protect_plan_resolve(plan, entry, METADATA, &identity);
    bool in_root = path_within(tree, &plan->workspace->roots), present = identity.type != 0;
    if (in_root) {
        protect_plan_cover(plan, real, METADATA);
        if (identity.type != S_IFDIR)
            protect_plan_add(plan, ENTRY_CONSULTED, real, NULL, &identity);
    }
    AUTO_FREE char *folder =
        identity.type == S_IFREG ? read_pointer(plan, real, "gitdir: ", tree) : TAKE(real);
    if (!present || !folder)
        return present;
    AUTO_FREE char *file = path_join(folder, "commondir"), *shared = read_pointer(plan, file, "", folder);
    const char *common = shared ? shared : folder;
    if (!text_equal(common, entry)) {
        protect_plan_cover(plan, folder, METADATA);
        protect_plan_cover(plan, common, METADATA);
    }
    if (plan->write)
        protect_settings(finder, tree, folder, common);
    if (in_root && identity_read(AT_FDCWD, common, &identity) == 0 && identity.type == S_IFDIR)
        record(plan, tree, folder, common);
    return true;
}

static void add_tree(struct finder *finder, const char *path, int depth);

static void add_submodules(struct finder *finder, const char *tree, int depth)
{
    static const char *const paths[] = {"submodule.*.path", NULL};
    AUTO_GIT_CONFIG struct git_config config = {0};
    AUTO_FREE char *file = path_join(tree, ".gitmodules");
    /* Otherwise one call could strike a submodule from the list, and the next rewrite its ".git". */
    if (read_config(finder->plan, file, &config))
        protect_plan_cover(finder->plan, file, "the list of submodules, whose git metadata is protected");
    for (size_t i = 0; i < config.count; i++) {
        if (!config.settings[i].value || !text_matches_any(config.settings[i].name, paths))
            continue;
        AUTO_FREE char *path = path_clean(tree, config.settings[i].value);
        if (path_beneath(path, tree))
            add_tree(finder, path, depth + 1);
    }
}

static void add_tree(struct finder *finder, const char *path, int depth)
{
    struct identity identity;
    if (depth > NESTING_LIMIT || finder->plan->error.code)
        return;
    AUTO_FREE char *tree = protect_plan_resolve(finder->plan, path, METADATA, &identity);
    if (!path_within(tree, &finder->plan->workspace->roots) || strv_has(&finder->trees, tree))
        return;
    strv_add(&finder->trees, tree);
    finder->plan->has_attached_trees |= !strv_has(&finder->plan->workspace->roots, tree);
    if (examine(finder, tree))
        add_submodules(finder, tree, depth);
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
            if (!strv_has(&finder->trees, tree) && examine(finder, tree))
                add_submodules(finder, tree, 0);
            return;
        }
    }
}

static void follow_global_configs(struct finder *finder)
{
    const char *home = finder->plan->workspace->home, *xdg = getenv("XDG_CONFIG_HOME");
    const char *chosen = getenv("GIT_CONFIG_GLOBAL");
    AUTO_STRV struct strv files = {0};
    strv_add(&files, "/etc/gitconfig");
    strv_add_owned(&files, path_join(home, ".gitconfig"));
    strv_add_owned(&files, xdg && xdg[0] == '/' ? path_join(xdg, "git/config")
                                                : path_join(home, ".config/git/config"));
    if (chosen && chosen[0] == '/')
        strv_add(&files, chosen);
    STRV_FOREACH (file, &files)
        follow_config(finder, file, &finder->global_hooks, 0);
}

void protect_plan_repositories(struct protect_plan *plan, const struct strv *more)
{
    struct finder finder = {.plan = plan};
    AUTO_STRV struct strv others = {0};
    if (plan->write) {
        follow_global_configs(&finder);
        git_gitlinks_recall(plan->workspace, &others);
    }
    STRV_FOREACH (root, &plan->workspace->roots) {
        add_tree(&finder, root, 0);
        if (plan->write) {
            protect_hooks(plan, root, &finder.global_hooks);
            add_enclosing(&finder, root);
        }
    }
    for (size_t i = 0; more && i < more->count; i++) {
        const char *path = more->items[i];
        strv_add_owned(&others, text_equal(path_name(path), ".git") ? path_parent(path) : xstrdup(path));
    }
    STRV_FOREACH (tree, &others)
        add_tree(&finder, tree, 0);
    strv_free(&finder.trees);
    strv_free(&finder.configs);
    strv_free(&finder.global_hooks);
}
