#include "view/git_global.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sodium.h>
#include <stdio.h>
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
#include "workspace/stored.h"

#define OWN_MAX (64 * KIB)
#define GIVEN_PATH GIT_GLOBAL_FOLDER "/gitconfig"
#define USUAL_NAME ".gitconfig"
#define OWN_NAME ".gitconfig-of-commands"

/* Settings, and for each name the last of them. */
struct settings {
    struct git_config all;
    struct table last;
};

static bool settings_parse(struct settings *settings, const char *text, size_t length)
{
    bool is_whole = git_config_parse(text, length, &settings->all);
    for (size_t i = 0; i < settings->all.count; i++)
        table_put(&settings->last, settings->all.settings[i].name, &settings->all.settings[i]);
    return is_whole;
}

static void settings_free(struct settings *settings)
{
    git_config_free(&settings->all);
    table_free(&settings->last);
}

#define SETTING_FOREACH(setting, of)                                                                      \
    for (const struct git_setting *setting = (of)->all.settings,                                          \
                                  *setting##_end = (of)->all.count ? setting + (of)->all.count : setting; \
         setting != setting##_end; setting++)                                                             \
        if (!git_setting_is_header(setting))

static bool is_list(const char *name)
{
    static const char *const lists[] = {"safe.directory", "includeif.*", "url.*", NULL};
    return text_matches_any(name, lists);
}

/* All of the copy holds through the system's file too, and git would act once more on each of these. */
static bool is_repeated(const char *name)
{
    static const char *const names[] = {"format.to", "format.cc", "hook.*.event", NULL};
    return text_matches_any(name, names);
}

/* git refuses to set a name that has two values, so the copy gives each name one. A command's value takes the
 * place of the operator's, where a later `includeIf` still overrides it. */
char *git_global_compose(const char *copy, const char *own)
{
    AUTO(settings_free) struct settings copied = {0}, set = {0};
    AUTO(table_free) struct table placed = {0};
    struct buf text = {0};
    settings_parse(&copied, copy, strlen(copy));
    settings_parse(&set, own, strlen(own));
    SETTING_FOREACH (setting, &copied) {
        if (is_repeated(setting->name) ||
            (!is_list(setting->name) && table_get(&copied.last, setting->name) != setting))
            continue;
        struct git_setting *instead = is_list(setting->name) ? NULL : table_get(&set.last, setting->name);
        git_config_write(&text, instead ?: setting, NULL);
        if (instead)
            table_put(&placed, instead->name, instead);
    }
    SETTING_FOREACH (setting, &set)
        if (!table_get(&placed, setting->name))
            git_config_write(&text, setting, NULL);
    return buf_take(&text);
}

static char *locate(const struct workspace *workspace, const char *name)
{
    return xformat("%s/" STORED_HOME "/%s", workspace->state, name);
}

/* Older versions kept the commands' settings under the usual name. */
static void migrate(const struct workspace *workspace)
{
    struct stat status;
    AUTO_FREE char *usual = locate(workspace, USUAL_NAME), *own = locate(workspace, OWN_NAME);
    if (lstat(usual, &status) == 0 && S_ISREG(status.st_mode))
        (void)renameat2(AT_FDCWD, usual, AT_FDCWD, own, RENAME_NOREPLACE);
}

void git_global_show(const struct workspace *workspace, const char *copy, struct view *view,
                     struct git_global *global)
{
    AUTO_FREE char *usual = path_join(workspace->home, USUAL_NAME),
                   *inside = path_join(workspace->home, OWN_NAME);
    AUTO_FREE char *stored = locate(workspace, OWN_NAME);
    AUTO_BUF struct buf own = {0};
    migrate(workspace);
    view_add(view, VIEW_SEED, usual, GIVEN_PATH);
    view_add(view, VIEW_SEED, inside, NULL);
    if (copy && copy[0])
        global->stamp = file_add_to_stamp(0, stored);
    /* git reports a fault in the file, or a command mends it, only if it gets the file itself. */
    AUTO_GIT_CONFIG struct git_config trial = {0};
    int r = copy && copy[0] ? nofollow_read(AT_FDCWD, stored, OWN_MAX, &own) : -EINVAL;
    if (r != -ENOENT && (r < 0 || !git_config_parse(buf_text(&own), own.length, &trial))) {
        view_add(view, VIEW_LINK, GIVEN_PATH, inside);
        return;
    }
    global->copy = xstrdup(copy);
    global->given = git_global_compose(copy, buf_text(&own));
    view_add(view, VIEW_SCRATCH, GIT_GLOBAL_FOLDER, NULL);
    view_add(view, VIEW_SEED, GIVEN_PATH, global->given);
}

bool git_global_is_current(const struct workspace *workspace, const struct git_global *global)
{
    AUTO_FREE char *stored = global->given ? locate(workspace, OWN_NAME) : NULL;
    return !stored || file_add_to_stamp(0, stored) == global->stamp;
}

/* Each setting as one text, which is its key in `table`. */
static void index_pairs(const struct settings *settings, struct table *table)
{
    SETTING_FOREACH (setting, settings) {
        struct buf pair = {0};
        git_config_write(&pair, setting, NULL);
        if (!table_get(table, pair.data))
            table_put(table, pair.data, pair.data);
        else
            buf_free(&pair);
    }
}

static bool has_pair(const struct table *table, const struct git_setting *setting)
{
    AUTO_BUF struct buf pair = {0};
    git_config_write(&pair, setting, NULL);
    return table_get(table, pair.data);
}

/* Adds the names of the settings that `from` has and `other` lacks. */
static void find_changed(const struct settings *from, const struct settings *other, struct table *names)
{
    AUTO(table_free_values) struct table pairs = {0};
    index_pairs(other, &pairs);
    SETTING_FOREACH (setting, from)
        if (!has_pair(&pairs, setting))
            table_put(names, setting->name, setting->name);
}

static int replace(const struct workspace *workspace, const char *path, const struct buf *text)
{
    uint64_t unique;
    randombytes_buf(&unique, sizeof unique);
    AUTO_FREE char *draft = xformat(".stile-%016" PRIx64, unique);
    AUTO_CLOSE int home = nofollow_open_parent(AT_FDCWD, path, NULL);
    if (home < 0)
        return home;
    int r = nofollow_write(home, draft, text, &(struct owner){workspace->uid, workspace->gid, 0755});
    return file_finish_draft(home, draft, path_name(path), r);
}

/* Name by name, since another call may have changed others meanwhile. */
static int merge(const struct workspace *workspace, const struct git_global *global, const struct buf *left)
{
    AUTO(settings_free) struct settings copied = {0}, before = {0}, after = {0}, own = {0};
    AUTO(table_free) struct table changed = {0};
    AUTO(table_free_values) struct table operators = {0};
    AUTO_BUF struct buf stored = {0}, text = {0};
    AUTO_FREE char *path = locate(workspace, OWN_NAME);
    if (!settings_parse(&after, buf_text(left), left->length))
        return -EBADMSG;
    int r = nofollow_read(AT_FDCWD, path, OWN_MAX, &stored);
    if (r < 0 && r != -ENOENT)
        return r;
    AUTO_FREE char *plain = git_global_compose(global->copy, "");
    settings_parse(&own, buf_text(&stored), stored.length);
    settings_parse(&before, global->given, strlen(global->given));
    settings_parse(&copied, plain, strlen(plain));
    index_pairs(&copied, &operators);
    find_changed(&before, &after, &changed);
    find_changed(&after, &before, &changed);
    SETTING_FOREACH (setting, &own)
        if (!table_get(&changed, setting->name))
            git_config_write(&text, setting, NULL);
    SETTING_FOREACH (setting, &after)
        if (table_get(&changed, setting->name) && !has_pair(&operators, setting))
            git_config_write(&text, setting, NULL);
    return text.length > OWN_MAX ? -EFBIG : replace(workspace, path, &text);
}

int git_global_save(const struct workspace *workspace, const struct git_global *global)
{
    if (global->folder <= 0)
        return 0;
    AUTO_FREE char *usual = locate(workspace, USUAL_NAME);
    AUTO_BUF struct buf left = {0};
    /* As `sed -i` and `mv` do, it may have put a file in the place of the link. */
    AUTO_CLOSE int plain = nofollow_open(AT_FDCWD, usual, NULL);
    AUTO_CLOSE int given = plain < 0 ? nofollow_open(global->folder, path_name(GIVEN_PATH), NULL) : -1;
    int file = plain < 0 ? given : plain;
    int r = file < 0 ? 0 : fd_read_all(file, strlen(global->given) + OWN_MAX, &left);
    if (file >= 0 && r == 0 && !text_equal(buf_text(&left), global->given))
        r = merge(workspace, global, &left);
    /* The next call's sandbox may be built already. */
    if (plain == -ENOENT || (plain >= 0 && unlink(usual) == 0))
        (void)!file_seed(AT_FDCWD, usual, GIVEN_PATH);
    return r;
}

void git_global_free(struct git_global *global)
{
    if (global->folder > 0)
        fd_close(&global->folder);
    free(global->copy);
    free(global->given);
}
