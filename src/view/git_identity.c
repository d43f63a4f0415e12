#include "view/git_identity.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "base/resolve.h"
#include "base/text.h"
#include "git/config.h"

#define INCLUDE_DEPTH_MAX 3
#define INCLUDES_MAX 32
#define EXCLUDES_PATH "/etc/gitignore"
#define EXCLUDES_LIMIT (256 * KIB)

static const char *const kept_settings[] = {"user.name",          "user.email",
                                            "author.name",        "author.email",
                                            "committer.name",     "committer.email",
                                            "init.defaultbranch", "core.autocrlf",
                                            "core.eol",           "filter.lfs.*",
                                            "pull.rebase",        "pull.ff",
                                            "safe.directory",     NULL};

struct gathering {
    const struct workspace *workspace;
    struct buf text;
    char *excludes;
    unsigned files;
    struct strv *sources; /* may be NULL */
};

static char *expand(const struct gathering *gathering, const char *file, const char *path)
{
    AUTO_FREE char *folder = path_parent(file);
    return text_after(path, "~/") ? path_join(gathering->workspace->home, path + 2) : path_join(folder, path);
}

/* A file that a command can write could name any other to be read. */
static bool read_trusted(const struct gathering *gathering, const char *path, size_t limit, struct buf *text)
{
    const struct workspace *workspace = gathering->workspace;
    AUTO_STRV struct strv links = {0};
    if (faccessat(AT_FDCWD, path, R_OK, 0) < 0)
        return false;
    AUTO_FREE char *real = resolve_path(path, false, &links);
    if (!real || path_within(real, &workspace->roots) || resolve_link_within(&links, &workspace->roots) ||
        path_within(real, &workspace->hidden) || file_read(AT_FDCWD, real, limit, text) < 0)
        return false;
    if (gathering->sources)
        strv_add_once(gathering->sources, real);
    return true;
}

/* includeIf "gitdir:PATTERN", which people use to have one identity for work and another for the rest. */
static bool is_included(const struct gathering *gathering, const char *file, const char *name)
{
    const char *exact = text_after(name, "includeif.gitdir:");
    const char *condition = exact ? exact : text_after(name, "includeif.gitdir/i:");
    if (!condition || !text_ends_with(condition, ".path"))
        return text_equal(name, "include.path");
    AUTO_FREE char *written = xstrndup(condition, strlen(condition) - strlen(".path"));
    AUTO_FREE char *anchored =
        strchr("~/.", written[0]) ? expand(gathering, file, written) : xformat("*/%s", written);
    AUTO_FREE char *pattern = xformat("%s%s", anchored, text_ends_with(anchored, "/") ? "*" : "");
    AUTO_FREE char *folder = path_join(gathering->workspace->path, ".git");
    return fnmatch(pattern, folder, exact ? 0 : FNM_CASEFOLD) == 0;
}

static void gather(struct gathering *gathering, const char *file, unsigned depth)
{
    AUTO_BUF struct buf text = {0};
    AUTO_GIT_CONFIG struct git_config config = {0};
    if (++gathering->files > INCLUDES_MAX || !read_trusted(gathering, file, GIT_CONFIG_LIMIT, &text))
        return;
    git_config_parse(buf_text(&text), text.length, &config);
    for (size_t i = 0; i < config.count; i++) {
        const struct git_setting *setting = &config.settings[i];
        if (git_setting_is_header(setting))
            continue;
        if (text_matches_any(setting->name, kept_settings)) {
            git_config_write(&gathering->text, setting, NULL);
        } else if (setting->value && text_equal(setting->name, "core.excludesfile")) {
            free(gathering->excludes);
            gathering->excludes = expand(gathering, file, setting->value);
        } else if (setting->value && depth < INCLUDE_DEPTH_MAX &&
                   is_included(gathering, file, setting->name)) {
            AUTO_FREE char *included = expand(gathering, file, setting->value);
            gather(gathering, included, depth + 1);
        }
    }
}

void git_identity_explain(const struct workspace *workspace, struct view *view, struct strv *sources)
{
    const char *variable = getenv("XDG_CONFIG_HOME");
    AUTO_FREE char *settings =
        variable && variable[0] == '/' ? xstrdup(variable) : path_join(workspace->home, ".config");
    AUTO_FREE char *newer = path_join(settings, "git/config");
    AUTO_FREE char *older = path_join(workspace->home, ".gitconfig");
    struct gathering gathering = {workspace, .excludes = path_join(settings, "git/ignore"),
                                  .sources = sources};
    gather(&gathering, "/etc/gitconfig", 0);
    gather(&gathering, newer, 0);
    gather(&gathering, older, 0);
    /* Without the caller's global ignore list, `git add -A` would commit what they keep out of every project.
     */
    AUTO_BUF struct buf excludes = {0};
    if (read_trusted(&gathering, gathering.excludes, EXCLUDES_LIMIT, &excludes)) {
        view_add(view, VIEW_FILE, EXCLUDES_PATH, buf_text(&excludes));
        buf_add_text(&gathering.text, "[core]\n\texcludesFile = " EXCLUDES_PATH "\n");
    }
    view_add(view, VIEW_FILE, "/etc/gitconfig", buf_text(&gathering.text));
    buf_free(&gathering.text);
    free(gathering.excludes);
}

void git_identity_add(const struct workspace *workspace, struct view *view)
{
    git_identity_explain(workspace, view, NULL);
}
