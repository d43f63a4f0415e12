#include "protect/git_settings.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"

#define WHY_HOOK "a hook that the host's git runs"
#define WHY_PROGRAM "a program that git's settings make the host's git run"
#define INCLUDE_LIMIT 10 /* as in git */

struct following {
    struct protect_plan *plan;
    struct git_references *references;
    struct strv seen;
    bool is_global;
};

bool git_settings_read(struct protect_plan *plan, const char *path, struct git_config *config)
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

static void follow_file(struct following *following, const char *path, int depth);

static void follow_setting(struct following *following, const struct git_setting *setting, const char *folder,
                           int depth)
{
    static const char *const includes[] = {"include.path", "includeif.*.path", NULL};
    const char *home = following->plan->workspace->home;
    git_references_add(following->references, setting, home);
    if (!setting->value || !text_matches_any(setting->name, includes))
        return;
    AUTO_FREE char *written = git_expand_path(setting->value, home);
    AUTO_FREE char *included = written ? path_join(folder, written) : NULL;
    if (included && !following->is_global && text_equal(setting->name, "include.path"))
        strv_add_once(&following->plan->included, included);
    if (included)
        follow_file(following, included, depth + 1);
}

static void follow_file(struct following *following, const char *path, int depth)
{
    AUTO_GIT_CONFIG struct git_config config = {0};
    AUTO_FREE char *folder = path_parent(path);
    if (depth > INCLUDE_LIMIT || strv_has(&following->seen, path) || following->plan->error.code)
        return;
    strv_add(&following->seen, path);
    protect_plan_cover(following->plan, path, "part of git's configuration");
    git_settings_read(following->plan, path, &config);
    for (size_t i = 0; i < config.count; i++)
        follow_setting(following, &config.settings[i], folder, depth);
}

void git_settings_follow(struct protect_plan *plan, const char *path, struct git_references *references)
{
    struct following following = {plan, references};
    follow_file(&following, path, 0);
    strv_free(&following.seen);
}

/* A git that is not the system's reads "etc/gitconfig" of its own install. */
static void add_installed_config(struct strv *files)
{
    AUTO_STRV struct strv folders = {0};
    const char *search = getenv("PATH");
    strv_split(&folders, search ? search : "", ':');
    STRV_FOREACH (folder, &folders) {
        AUTO_FREE char *git = path_join(folder, "git");
        if (folder[0] != '/' || access(git, X_OK) < 0)
            continue;
        if (!text_equal(folder, "/usr/bin") && !text_equal(folder, "/bin"))
            strv_format(files, "%s/../etc/gitconfig", folder);
        return;
    }
}

static void follow_variables(struct following *following)
{
    AUTO_GIT_CONFIG struct git_config config = {0};
    git_config_read_variables(&config);
    for (size_t i = 0; i < config.count; i++)
        follow_setting(following, &config.settings[i], "/", 0);
}

void git_settings_follow_global(struct protect_plan *plan, struct git_references *references)
{
    static const char *const naming_variables[] = {"GIT_CONFIG_SYSTEM", "GIT_CONFIG_GLOBAL"};
    const struct workspace *workspace = plan->workspace;
    const char *xdg = getenv("XDG_CONFIG_HOME");
    struct following following = {plan, references, .is_global = true};
    AUTO_STRV struct strv files = {0};
    strv_add(&files, "/etc/gitconfig");
    add_installed_config(&files);
    strv_add_owned(&files, path_join(workspace->home, ".gitconfig"));
    strv_add_owned(&files, path_join(workspace->home, ".config/git/config"));
    if (xdg && xdg[0] == '/')
        strv_add_owned(&files, path_join(xdg, "git/config"));
    for (size_t i = 0; i < COUNT(naming_variables); i++) {
        const char *named = getenv(naming_variables[i]);
        if (named && named[0])
            strv_add_owned(&files, path_join(workspace->path, named));
    }
    STRV_FOREACH (file, &files)
        follow_file(&following, file, 0);
    follow_variables(&following);
    strv_free(&following.seen);
}

static bool could_name_a_script(const char *word)
{
    return strchr(word, '/') && !text_ends_with(word, "/") && !strpbrk(word, " \t\n");
}

void git_settings_cover(struct protect_plan *plan, const char *tree, const struct git_references *references)
{
    struct identity identity;
    STRV_FOREACH (folder, &references->hook_folders) {
        AUTO_FREE char *path = path_join(tree, folder),
                       *real = protect_plan_resolve(plan, path, WHY_HOOK, &identity);
        protect_plan_cover(plan, real, WHY_HOOK);
        if (identity.type == S_IFDIR)
            protect_plan_cover_links(plan, real, WHY_HOOK);
    }
    STRV_FOREACH (program, &references->programs) {
        AUTO_FREE char *path = path_join(tree, program);
        protect_plan_cover(plan, path, WHY_PROGRAM);
    }
    STRV_FOREACH (argument, &references->arguments) {
        struct stat status;
        AUTO_FREE char *path = path_join(tree, argument);
        if (stat(path, &status) == 0 ? S_ISREG(status.st_mode) : could_name_a_script(argument))
            protect_plan_cover(plan, path, WHY_PROGRAM);
    }
}
