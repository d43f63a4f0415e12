#include "git/inspect.h"

#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/nofollow.h"
#include "base/path.h"
#include "base/text.h"
#include "git/gitlinks.h"
#include "git/references.h"
#include "git/settings.h"

#define NESTING_LIMIT 16

/* These send git to settings elsewhere. */
static const char *const redirections[] = {"commondir", "config.worktree"};

static struct identity identity_in(const char *folder, const char *name)
{
    struct identity identity;
    AUTO_FREE char *path = name[0] ? path_join(folder, name) : xstrdup(folder);
    return identity_read(AT_FDCWD, path, &identity) == 0 ? identity : (struct identity){0};
}

bool git_was_made_since(const char *entry, int64_t since)
{
    /* An older folder can be filled and renamed. Some file systems keep no time of birth, but git never
     * touches this file again. */
    struct identity folder = identity_in(entry, "");
    return folder.born ? folder.born >= since || identity_in(entry, "objects").born >= since
                       : identity_in(entry, "description").changed >= since;
}

/* Of the git folders beneath "worktrees" or "modules". A submodule's name can have slashes. */
static bool has_changed_beneath(const char *path, int64_t since, int depth)
{
    if (depth && (identity_in(path, "config").type || identity_in(path, "commondir").type))
        return git_settings_changed_since(path, since);
    AUTO_DIR DIR *folder = depth < NOFOLLOW_DEPTH_LIMIT ? folder_open(AT_FDCWD, path) : NULL;
    for (const struct dirent *entry; folder && (entry = folder_next(folder));) {
        AUTO_FREE char *inner = path_join(path, entry->d_name);
        if (entry->d_type != DT_DIR || has_changed_beneath(inner, since, depth + 1))
            return true;
    }
    return false;
}

bool git_settings_changed_since(const char *entry, int64_t since)
{
    struct identity own = identity_in(entry, "");
    bool changed = (own.type != S_IFDIR && own.changed >= since) ||
                   identity_in(entry, "config").changed >= since ||
                   identity_in(entry, "hooks").changed >= since;
    for (size_t i = 0; i < COUNT(redirections); i++)
        changed |= identity_in(entry, redirections[i]).changed >= since;
    AUTO_FREE char *hooks = path_join(entry, "hooks");
    AUTO_DIR DIR *folder = folder_open(AT_FDCWD, hooks);
    for (const struct dirent *hook; !changed && folder && (hook = folder_next(folder));)
        changed = identity_in(hooks, hook->d_name).changed >= since;
    static const char *const holders[] = {"worktrees", "modules"};
    for (size_t i = 0; !changed && i < COUNT(holders); i++) {
        AUTO_FREE char *holder = path_join(entry, holders[i]);
        mode_t type = identity_in(holder, "").type;
        changed = type && (type != S_IFDIR || has_changed_beneath(holder, since, 0));
    }
    return changed;
}

static char *find_setting(const struct buf *text)
{
    static const char *const leading_elsewhere[] = {
        "include.*",         "includeif.*", "core.worktree", "core.hookspath", "extensions.partialclone",
        "remote.*.promisor", NULL};
    AUTO_GIT_CONFIG struct git_config config = {0};
    if (!git_config_parse(text->data, text->length, &config))
        return xstrdup("config");
    for (const struct git_setting *setting = config.settings; setting < config.settings + config.count;
         setting++)
        if (!git_setting_is_header(setting) &&
            (text_matches_any(setting->name, leading_elsewhere) || git_setting_is_command(setting->name)))
            return xformat("setting %s", setting->name);
    return NULL;
}

bool git_settings_may_run_code(int folder, const char *name)
{
    /* Beside those that git runs unasked. */
    static const char *const hazards[] = {
        "include.*",   "includeif.*",  "core.worktree", "core.hookspath", "alias.*",
        "protocol.*",  "remote.*.vcs", "*tool.*",       "browser.*",      "man.*",
        "sendemail.*", "imap.tunnel",  "instaweb.*",    "tar.*",          NULL};
    AUTO_BUF struct buf text = {0};
    AUTO_GIT_CONFIG struct git_config config = {0};
    if (nofollow_read(folder, name, GIT_CONFIG_LIMIT, &text) < 0)
        return true;
    /* A ref can be called "config". Other text that stile cannot parse, git might. */
    if (!git_config_parse(text.data, text.length, &config))
        return memchr(text.data, '[', text.length);
    for (size_t i = 0; i < config.count; i++)
        if (!git_setting_is_header(&config.settings[i]) &&
            (text_matches_any(config.settings[i].name, hazards) ||
             git_setting_is_command(config.settings[i].name)))
            return true;
    return false;
}

static char *find_hazard(const struct workspace *workspace, const char *entry, int depth)
{
    AUTO_BUF struct buf config = {0};
    AUTO_STRV struct strv gitlinks = {0};
    AUTO_FREE char *path = path_join(entry, "config"), *tree = path_parent(entry);
    if (depth > NESTING_LIMIT || nofollow_read(AT_FDCWD, path, GIT_CONFIG_LIMIT, &config) < 0)
        return xstrdup(entry);
    for (size_t i = 0; i < COUNT(redirections); i++)
        if (identity_in(entry, redirections[i]).type)
            return path_join(entry, redirections[i]);
    /* The only hook that runs without a command that is meant for this repository. */
    if (identity_in(entry, "hooks/post-index-change").type)
        return path_join(entry, "hooks/post-index-change");
    char *hazard = find_setting(&config);
    if (!hazard && git_gitlinks_list(workspace, entry, git_settings_format(&config).hash_size, &gitlinks) < 0)
        return path_join(entry, "index");
    STRV_FOREACH (gitlink, &gitlinks) {
        AUTO_FREE char *inner = xformat("%s/%s/.git", tree, gitlink);
        if (!hazard && identity_in(inner, "").type)
            hazard = find_hazard(workspace, inner, depth + 1);
    }
    return hazard;
}

char *git_find_hazard(const struct workspace *workspace, const char *entry)
{
    return find_hazard(workspace, entry, 0);
}

bool git_checkout_find(const char *folder, struct git_checkout *checkout)
{
    struct identity identity = {0};
    AUTO_FREE char *entry = NULL;
    for (checkout->tree = xstrdup(folder); checkout->tree[0]; *strrchr(checkout->tree, '/') = '\0') {
        free(entry);
        entry = path_join(checkout->tree, ".git");
        if (identity_read(AT_FDCWD, entry, &identity) == 0 && identity.type)
            break;
    }
    AUTO_FREE char *line = identity.type == S_IFREG ? nofollow_read_line(AT_FDCWD, entry) : NULL;
    const char *written = line ? text_after(line, "gitdir: ") : NULL;
    if (!written && identity.type != S_IFDIR)
        return false;
    checkout->own = written ? path_clean(checkout->tree, written) : TAKE(entry);
    AUTO_FREE char *above = path_parent(checkout->own);
    checkout->common =
        written && text_equal(path_name(above), "worktrees") ? path_parent(above) : xstrdup(checkout->own);
    return true;
}

void git_checkout_free(struct git_checkout *checkout)
{
    free(checkout->tree);
    free(checkout->own);
    free(checkout->common);
}
