#include "agent/home.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "agent/survey.h"
#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/path.h"
#include "base/resolve.h"
#include "base/text.h"
#include "policy/credentials.h"
#include "workspace/stored.h"

#define STEP "make the agent's folders"

/* Makes `path` beneath `top`, with the folders on the way, for the user that commands run as. Returns a
 * descriptor. */
static int make(const struct agent_home *home, const char *top, const char *path, bool is_folder,
                struct error *error)
{
    const struct workspace *workspace = home->workspace;
    AUTO_STRV struct strv parts = {0};
    AUTO_CLOSE int fd = open(top, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    strv_split(&parts, path, '/');
    for (size_t i = 0; fd >= 0 && i < parts.count; i++) {
        AUTO_CLOSE int parent = fd_take(&fd);
        bool is_file = !is_folder && i + 1 == parts.count;
        if (is_file || mkdirat(parent, parts.items[i], 0700) == 0 || errno == EEXIST)
            fd = openat(parent, parts.items[i],
                        O_CLOEXEC | O_NOFOLLOW | (is_file ? O_WRONLY | O_CREAT : O_DIRECTORY), 0600);
        if (fd >= 0 && workspace->uid != geteuid() && fchown(fd, workspace->uid, workspace->gid) < 0)
            fd_close(&fd);
    }
    return fd < 0 ? error_system(error, STEP, "%s/%s", top, path) : fd_take(&fd);
}

static bool is_in_own_folder(const struct agent_home *home, const char *path)
{
    MEMBER_FOREACH(folder, home->profile, "folders")
    if (path_beneath(path, json_string_value(folder)))
        return true;
    return false;
}

static int mount_at(const struct agent_home *home, enum view_kind kind, const char *path, const char *source,
                    bool is_folder, struct error *error)
{
    AUTO_FREE char *inside = path_clean(home->workspace->home, path);
    AUTO_CLOSE int point =
        is_in_own_folder(home, path) ? make(home, home->folder, path, is_folder, error) : -1;
    view_add(home->view, kind, inside, source);
    return is_in_own_folder(home, path) && point < 0 ? point : 0;
}

static int keep(const struct agent_home *home, const char *path, struct error *error)
{
    bool is_folder = text_ends_with(path, "/");
    AUTO_FREE char *kept = xformat(STORED_AGENTS "/%s/%s", member_text(home->profile, "name"), path);
    AUTO_FREE char *source = path_clean(home->workspace->state, kept);
    AUTO_CLOSE int fd = make(home, home->workspace->state, kept, is_folder, error);
    return fd < 0 ? fd : mount_at(home, VIEW_WRITE, path, source, is_folder, error);
}

/* Whether the link lies in a directory that stile has had for a workspace, and `real` does not. A command may
 * have made it then. */
static bool leaves_a_workspace(const struct workspace *workspace, const char *link, const char *real)
{
    AUTO_FREE char *folder = path_parent(link);
    if (path_beneath(real, folder) || path_beneath(workspace->home, folder))
        return false;
    AUTO_FREE char *name = origin_folder_name(folder), *state = path_join(workspace->state_root, name);
    return access(state, F_OK) == 0 || leaves_a_workspace(workspace, folder, real);
}

/* Where the path really is, to be freed. NULL if it is missing, or is no file or folder that may be shown. */
static char *find_showable(const struct agent_home *home, const char *path, struct strv *links,
                           bool *is_folder)
{
    const struct workspace *workspace = home->workspace;
    AUTO_FREE char *real = resolve_path(path, false, links);
    struct stat status;
    if (!real || stat(real, &status) < 0 || !(S_ISDIR(status.st_mode) || S_ISREG(status.st_mode)))
        return NULL;
    *is_folder = S_ISDIR(status.st_mode);
    bool is_private = path_beneath(workspace->home, real) || path_beneath(workspace->state_root, real) ||
                      path_beneath(real, workspace->state_root) || credential_name(path_name(real)) ||
                      path_within(real, &workspace->hidden) || resolve_link_within(links, &workspace->roots);
    STRV_FOREACH (hidden, &workspace->hidden)
        is_private |= path_beneath(hidden, real) != NULL;
    STRV_FOREACH (file, home->key_files)
        is_private |= path_beneath(file, real) != NULL;
    STRV_FOREACH (link, links)
        is_private |= leaves_a_workspace(workspace, link, real);
    if (!is_private)
        return TAKE(real);
    strv_format(home->notes,
                "%s is not shown, since it leads to private or hidden files, or through a workspace", path);
    return NULL;
}

/* Tools that manage dotfiles or skills fill such a folder with links. */
static void show_link_targets(const struct agent_home *home, const char *real)
{
    AUTO_DIR DIR *folder = path_within(real, &home->workspace->roots) ? NULL : folder_open(AT_FDCWD, real);
    for (struct dirent *entry; folder && (entry = folder_next(folder));) {
        AUTO_STRV struct strv links = {0};
        AUTO_FREE char *link = path_join(real, entry->d_name);
        bool is_folder;
        AUTO_FREE char *target =
            entry->d_type == DT_LNK ? find_showable(home, link, &links, &is_folder) : NULL;
        if (target && !path_within(target, &home->workspace->roots) &&
            !credential_store(target, home->workspace->home))
            view_add(home->view, VIEW_TOOLCHAIN, target, NULL);
    }
}

static int show(const struct agent_home *home, const char *pattern, struct error *error)
{
    AUTO_STRV struct strv paths = {0};
    int r = 0;
    survey_list_matches(home->profile, home->workspace->home, pattern, &paths);
    STRV_FOREACH (path, &paths) {
        AUTO_STRV struct strv links = {0};
        bool is_folder;
        AUTO_FREE char *host = survey_host_path(home->profile, home->workspace->home, path);
        AUTO_FREE char *real = r == 0 ? find_showable(home, host, &links, &is_folder) : NULL;
        if (real && (r = mount_at(home, VIEW_READ, path, real, is_folder, error)) == 0 && is_folder)
            show_link_targets(home, real);
    }
    return r;
}

/* An agent also reads instructions in the folders above the project. */
static void show_above(const struct agent_home *home, const char *below, const char *name)
{
    AUTO_STRV struct strv links = {0};
    AUTO_FREE char *folder = path_parent(below), *path = path_join(folder, name);
    bool is_folder;
    AUTO_FREE char *real =
        path_within(path, home->visible) ? NULL : find_showable(home, path, &links, &is_folder);
    if (real && !is_folder)
        view_add(home->view, VIEW_TOOLCHAIN, path, real);
    if (folder[1])
        show_above(home, folder, name);
}

static void check_command(const struct agent_home *home, const char *command)
{
    const char *top = home->workspace->home;
    AUTO_STRV struct strv words = {0};
    strv_split(&words, command, ' ');
    STRV_FOREACH (quoted, &words) {
        const char *word = quoted + strspn(quoted, "\"'");
        const char *rest = text_after(word, "~/") ?: text_after(word, "$HOME/") ?: text_after(word, "${HOME}/") ?: path_beneath(word, top);
        AUTO_FREE char *name = rest ? xstrndup(rest, strcspn(rest, "\"';")) : NULL;
        AUTO_FREE char *path = name ? path_clean(top, name) : NULL, *shown = text_visible(path ? path : "");
        const struct view_entry *entry = path ? view_find(home->view, path) : NULL;
        struct stat status;
        if (path && stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
            !path_within(path, home->visible) && (!entry || entry->kind == VIEW_WRITE))
            strv_format(
                home->notes,
                "your settings run %s, which is not shown, so that hook or server will fail. --read shows it",
                shown);
    }
}

/* An agent carries on when a hook cannot start, even one that guards it. */
static void check_commands(const struct agent_home *home, json_t *value, bool is_command)
{
    const char *name;
    json_t *item;
    size_t index;
    json_object_foreach (value, name, item)
        check_commands(home, item, text_equal(name, "command") || text_equal(name, "args"));
    json_array_foreach (value, index, item)
        check_commands(home, item, is_command);
    if (is_command && json_is_string(value))
        check_command(home, json_string_value(value));
}

static int write_file(const struct agent_home *home, const char *path, const json_t *content,
                      struct error *error)
{
    AUTO_FREE char *text =
        json_is_string(content) ? xstrdup(json_string_value(content)) : json_dumps(content, JSON_INDENT(2));
    AUTO_FREE char *source = path_join(home->folder, path);
    AUTO_CLOSE int fd = make(home, home->folder, path, false, error);
    int r = fd < 0 ? fd : fd_write_all(fd, text, strlen(text));
    if (r < 0)
        return fd < 0 ? fd : error_from(error, r, STEP, "%s", source);
    return is_in_own_folder(home, path) ? 0 : mount_at(home, VIEW_WRITE, path, source, false, error);
}

int home_make(const struct agent_home *home, json_t *files, struct error *error)
{
    const char *path;
    json_t *content;
    int r = 0;
    MEMBER_FOREACH(folder, home->profile, "folders")
    {
        AUTO_FREE char *source = path_clean(home->folder, json_string_value(folder));
        r = r < 0 ? r : mount_at(home, VIEW_WRITE, json_string_value(folder), source, true, error);
    }
    MEMBER_FOREACH(kept, home->profile, "keep")
    r = r < 0 ? r : keep(home, json_string_value(kept), error);
    MEMBER_FOREACH(pattern, home->profile, "show")
    r = r < 0 ? r : show(home, json_string_value(pattern), error);
    MEMBER_FOREACH(name, home->profile, "above")
    show_above(home, home->workspace->path, json_string_value(name));
    check_commands(home, files, false);
    json_object_foreach (files, path, content)
        r = r < 0 ? r : write_file(home, path, content, error);
    return r;
}
