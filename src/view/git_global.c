#include "view/git_global.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/nofollow.h"
#include "base/path.h"
#include "base/table.h"
#include "base/text.h"
#include "git/config.h"
#include "view/git_identity.h"
#include "workspace/environment.h"
#include "workspace/origin.h"
#include "workspace/stored.h"

#define USUAL_NAME ".gitconfig"
#define STAMP COPIED_LINE "# The lines with this indent are stile's copy of your settings: "
#define STAMP_BYTES 8

/* Each such file of the operator's gets one of its own here, since two stiles may share the private HOME. To
 * be freed. */
static char *find_name(void)
{
    const char *named = getenv("GIT_CONFIG_GLOBAL");
    AUTO_FREE char *own = named && named[0] == '/' ? origin_folder_name(named) : NULL;
    return own ? xformat(USUAL_NAME "-%s", own) : xstrdup(USUAL_NAME);
}

static bool is_list(const char *name)
{
    static const char *const lists[] = {"safe.directory", "include.path", "includeif.*", NULL};
    return text_matches_any(name, lists);
}

/* The first two depend on the policy, and git would act twice on the others. All hold through the system's
 * file. */
static bool is_left_to_the_system(const char *name)
{
    static const char *const names[] = {"url.*", "http.*", "format.to", "format.cc", "hook.*.event", NULL};
    return text_matches_any(name, names);
}

static void add_copied(struct buf *into, const struct git_setting *setting,
                       const struct git_setting *previous)
{
    AUTO_BUF struct buf text = {0};
    git_config_write(&text, setting, previous);
    const char *line = text.data[0] == '[' ? strchr(text.data, '\n') + 1 : text.data;
    buf_format(into, "%.*s" COPIED_LINE "%s", (int)(line - text.data), text.data, line + 1);
}

/* With one value for each name, and none for those in `own`: git refuses to set a name that has two. */
static void add_copy(struct buf *into, const char *settings, const char *own)
{
    AUTO_GIT_CONFIG struct git_config copied = {0}, set = {0};
    AUTO(table_free) struct table last = {0};
    const struct git_setting *previous = NULL;
    git_config_parse(settings, strlen(settings), &copied);
    git_config_parse(own, strlen(own), &set);
    for (size_t i = 0; i < copied.count + set.count; i++) {
        struct git_setting *setting =
            i < copied.count ? &copied.settings[i] : &set.settings[i - copied.count];
        table_put(&last, setting->name, setting);
    }
    for (size_t i = 0; i < copied.count; i++) {
        const struct git_setting *setting = &copied.settings[i];
        if (git_setting_is_header(setting) || is_left_to_the_system(setting->name) ||
            (!is_list(setting->name) && table_get(&last, setting->name) != setting))
            continue;
        add_copied(into, setting, previous);
        previous = setting;
    }
}

void git_global_add(const struct workspace *workspace, const char *settings, struct view *view)
{
    AUTO_FREE char *name = find_name(), *path = path_join(workspace->home, name);
    /* Under GIT_CONFIG_GLOBAL, git passes over the link that serves GIT_CONFIG_NOSYSTEM. */
    AUTO_FREE char *whole = xformat(
        "%s%s", text_equal(name, USUAL_NAME) ? "" : "[include]\npath=" GIT_SETTINGS_PATH "\n", settings);
    AUTO_BUF struct buf copy = {0};
    unsigned char digest[STAMP_BYTES];
    char stamp[2 * STAMP_BYTES + 1];
    add_copy(&copy, whole, "");
    crypto_generichash(digest, sizeof digest, (const unsigned char *)buf_text(&copy), copy.length, NULL, 0);
    sodium_bin2hex(stamp, sizeof stamp, digest, sizeof digest);
    AUTO_FREE char *seed = copy.length ? xformat(STAMP "%s\n%s", stamp, copy.data) : NULL;
    view_add(view, VIEW_SEED, path, seed);
}

void git_global_add_variable(const struct workspace *workspace, struct strv *environment)
{
    AUTO_FREE char *name = find_name(), *path = path_join(workspace->home, name);
    if (!text_equal(name, USUAL_NAME))
        environment_put(environment, "GIT_CONFIG_GLOBAL", path);
}

/* Without the copy, and without the headers that only the copy had a use for. */
static void keep_own_lines(const char *text, struct buf *own)
{
    const char *header = NULL;
    for (const char *line = text, *next; *line; line = next) {
        size_t length = strcspn(line, "\n");
        next = line + length + (line[length] == '\n');
        if (line[0] == '[' && line[length - 1] == ']' && text_after(next, COPIED_LINE)) {
            header = line;
        } else if (!text_after(line, COPIED_LINE)) {
            if (header && line[0] != '[')
                buf_add(own, header, strcspn(header, "\n") + 1);
            header = NULL;
            buf_add(own, line, (size_t)(next - line));
        }
    }
}

char *git_global_merge(const char *seed, const char *present)
{
    AUTO_BUF struct buf own = {0}, merged = {0};
    keep_own_lines(present, &own);
    buf_add(&merged, seed, seed[0] ? strcspn(seed, "\n") + 1 : 0);
    add_copy(&merged, seed, buf_text(&own));
    buf_add_text(&merged, buf_text(&own));
    return buf_take(&merged);
}

static bool is_current(const char *seed, const char *present)
{
    return seed[0] ? strncmp(seed, present, strcspn(seed, "\n") + 1) == 0 : !strstr(present, STAMP);
}

static int replace(const struct workspace *workspace, const char *path, const char *text)
{
    AUTO_CLOSE int home = nofollow_open_parent(AT_FDCWD, path, NULL);
    AUTO_FREE char *draft = xformat("tmp_stile_%d", gettid());
    if (home < 0)
        return home;
    unlinkat(home, draft, 0);
    AUTO_CLOSE int fd = nofollow_create(home, draft, &(struct owner){workspace->uid, workspace->gid, 0755});
    int r = fd < 0 ? fd : fd_write_all(fd, text, strlen(text));
    if (r == 0 && fsync(fd) < 0)
        r = -errno;
    return file_finish_draft(home, draft, path_name(path), r);
}

int git_global_refresh(const struct workspace *workspace, const struct view *view, struct error *error)
{
    AUTO_FREE char *name = find_name(), *inside = path_join(workspace->home, name);
    AUTO_FREE char *path = xformat("%s/" STORED_HOME "/%s", workspace->state, name);
    AUTO_BUF struct buf present = {0};
    const char *seed = NULL;
    for (const struct view_entry *entry = view->entries; entry < view->entries + view->count; entry++)
        if (entry->kind == VIEW_SEED && text_equal(entry->path, inside))
            seed = entry->source ?: "";
    /* Whatever else a command has put there is its own. */
    if (!seed || nofollow_read(AT_FDCWD, path, GIT_CONFIG_LIMIT, &present) < 0 ||
        strlen(buf_text(&present)) != present.length || is_current(seed, buf_text(&present)))
        return 0;
    AUTO_FREE char *merged = git_global_merge(seed, buf_text(&present));
    int r = replace(workspace, path, merged);
    return r < 0 ? error_from(error, r, "copy git's settings", "cannot replace %s", path) : 0;
}
