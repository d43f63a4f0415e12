#include "view/git_global.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sodium.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/nofollow.h"
#include "base/path.h"
#include "base/table.h"
#include "base/text.h"
#include "git/config.h"
#include "workspace/stored.h"

/* Of what commands set. Headers count as settings. */
#define OWN_MAX (64 * KIB)
#define SETTINGS_MAX 2048
#define GIVEN_PATH GIT_GLOBAL_FOLDER "/gitconfig"
#define USUAL_NAME ".gitconfig"
#define OWN_NAME ".gitconfig-of-commands"

struct settings {
    struct git_config all;
    struct table last;                  /* by name */
    const struct git_setting **earlier; /* for each of `all`, the one of that name before it */
};

static bool settings_parse(struct settings *settings, const char *text, size_t length)
{
    bool is_whole = git_config_parse(text, length, &settings->all);
    settings->earlier = xresize(NULL, settings->all.count + 1, sizeof(const struct git_setting *));
    for (size_t i = 0; i < settings->all.count; i++) {
        settings->earlier[i] = table_get(&settings->last, settings->all.settings[i].name);
        table_put(&settings->last, settings->all.settings[i].name, &settings->all.settings[i]);
    }
    return is_whole;
}

static void settings_free(struct settings *settings)
{
    git_config_free(&settings->all);
    table_free(&settings->last);
    free(settings->earlier);
}

/* The one after `setting`, or with NULL the first, that is no header. NULL at the end. */
static const struct git_setting *next_setting(const struct settings *settings,
                                              const struct git_setting *setting)
{
    for (size_t i = setting ? (size_t)(setting - settings->all.settings) + 1 : 0; i < settings->all.count;
         i++)
        if (!git_setting_is_header(&settings->all.settings[i]))
            return &settings->all.settings[i];
    return NULL;
}

#define SETTING_FOREACH(setting, of) \
    for (const struct git_setting *(setting) = NULL; ((setting) = next_setting(of, setting));)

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

struct writer {
    struct buf text;
    const struct git_setting *previous;
    struct table placed; /* the names that write_values has written */
};

static void writer_free(struct writer *writer)
{
    buf_free(&writer->text);
    table_free(&writer->placed);
}

static void write_setting(struct writer *writer, const struct git_setting *setting)
{
    git_config_write(&writer->text, setting, writer->previous);
    writer->previous = setting;
}

/* All the values of one name, once. */
static void write_values(struct writer *writer, const struct settings *from, char *name)
{
    if (table_get(&writer->placed, name) || !table_get(&from->last, name))
        return;
    table_put(&writer->placed, name, name);
    SETTING_FOREACH (setting, from)
        if (text_equal(setting->name, name))
            write_setting(writer, setting);
}

static void write_rest(struct writer *writer, const struct settings *from)
{
    SETTING_FOREACH (setting, from)
        if (!table_get(&writer->placed, setting->name))
            write_setting(writer, setting);
}

/* git refuses to set a name that has two values, so the copy gives each name one. A command's value takes the
 * place of the operator's, where a later `includeIf` still overrides it. */
char *git_global_compose(const char *copy, const char *own)
{
    AUTO(settings_free) struct settings copied = {0}, set = {0};
    AUTO(writer_free) struct writer writer = {0};
    settings_parse(&copied, copy, strlen(copy));
    settings_parse(&set, own, strlen(own));
    SETTING_FOREACH (setting, &copied) {
        bool has_many = is_list(setting->name);
        if (is_repeated(setting->name) || (!has_many && table_get(&copied.last, setting->name) != setting))
            continue;
        if (!has_many && table_get(&set.last, setting->name))
            write_values(&writer, &set, setting->name);
        else
            write_setting(&writer, setting);
    }
    write_rest(&writer, &set);
    return buf_take(&writer.text);
}

static char *locate(const struct workspace *workspace, const char *name)
{
    return xformat("%s/" STORED_HOME "/%s", workspace->state, name);
}

static uint64_t read_stamp(const char *stored)
{
    struct identity file;
    return identity_read(AT_FDCWD, stored, &file) < 0
               ? 0
               : clock_add_to_stamp(file.inode, file.changed, clock_of_files());
}

/* False if they cannot be merged with others. A command then gets the file itself, and can mend it. */
static bool read_own(const char *stored, struct buf *text)
{
    AUTO_GIT_CONFIG struct git_config trial = {0};
    int r = nofollow_read(AT_FDCWD, stored, OWN_MAX, text);
    return r == -ENOENT ||
           (r == 0 && git_config_parse(buf_text(text), text->length, &trial) && trial.count <= SETTINGS_MAX);
}

void git_global_show(const struct workspace *workspace, const char *copy, struct view *view,
                     struct git_global *global)
{
    AUTO_FREE char *usual = path_join(workspace->home, USUAL_NAME),
                   *inside = path_join(workspace->home, OWN_NAME);
    AUTO_FREE char *stored = locate(workspace, OWN_NAME), *link = locate(workspace, USUAL_NAME);
    AUTO_BUF struct buf own = {0};
    struct stat found;
    bool has_copy = copy && copy[0];
    /* Older versions made an ordinary file. One with settings in it stays until a command changes it. */
    if (has_copy && lstat(link, &found) == 0 && S_ISREG(found.st_mode) && !found.st_size)
        unlink(link);
    view_add(view, VIEW_SEED, usual, GIVEN_PATH);
    global->stamp = has_copy ? read_stamp(stored) : 0;
    if (!has_copy || !read_own(stored, &own)) {
        view_add(view, VIEW_LINK, GIVEN_PATH, inside);
        /* Without a file there, git would write to ~/.config/git/config, which is read-only. */
        if (copy)
            view_add(view, VIEW_SEED, inside, NULL);
        return;
    }
    global->folder = -1;
    global->made = clock_of_files();
    global->copy = xstrdup(copy);
    global->given = git_global_compose(copy, buf_text(&own));
    view_add(view, VIEW_SCRATCH, GIT_GLOBAL_FOLDER, NULL);
    view_add(view, VIEW_SEED, GIVEN_PATH, global->given);
}

bool git_global_is_current(const struct workspace *workspace, const struct git_global *global)
{
    AUTO_FREE char *stored = global->given ? locate(workspace, OWN_NAME) : NULL;
    return !stored || read_stamp(stored) == global->stamp;
}

static const struct git_setting *earlier(const struct settings *settings, const struct git_setting *setting)
{
    return settings->earlier[setting - settings->all.settings];
}

static bool is_same_value(const struct git_setting *one, const struct git_setting *other)
{
    return text_equal(one->value ?: "true", other->value ?: "true");
}

static bool has_value(const struct settings *settings, const struct git_setting *wanted)
{
    const struct git_setting *one = table_get(&settings->last, wanted->name);
    while (one && !is_same_value(one, wanted))
        one = earlier(settings, one);
    return one;
}

static bool have_same_values(const struct settings *left, const struct settings *right, const char *name)
{
    const struct git_setting *one = table_get(&left->last, name), *other = table_get(&right->last, name);
    while (one && other && is_same_value(one, other)) {
        one = earlier(left, one);
        other = earlier(right, other);
    }
    return !one && !other;
}

/* Adds the names in `from` for which `other` has other values. */
static void find_changed(const struct settings *from, const struct settings *other, struct table *names)
{
    SETTING_FOREACH (setting, from)
        if (!earlier(from, setting) && !have_same_values(from, other, setting->name))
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

/* What `after` has for the changed names, but for the operator's values. */
static void keep_changes(const struct git_global *global, const struct settings *after,
                         const struct table *changed, struct settings *changes)
{
    AUTO_FREE char *plain = git_global_compose(global->copy, "");
    AUTO(settings_free) struct settings copied = {0};
    AUTO(writer_free) struct writer writer = {0};
    settings_parse(&copied, plain, strlen(plain));
    SETTING_FOREACH (setting, after)
        if (table_get(changed, setting->name) &&
            !(is_list(setting->name) ? has_value(&copied, setting)
                                     : have_same_values(after, &copied, setting->name)))
            write_setting(&writer, setting);
    settings_parse(changes, buf_text(&writer.text), writer.text.length);
}

/* Name by name, since another call may have changed others meanwhile. */
static int merge(const struct workspace *workspace, const struct git_global *global, const struct buf *left)
{
    AUTO(settings_free) struct settings before = {0}, after = {0}, own = {0}, changes = {0};
    AUTO(table_free) struct table changed = {0};
    AUTO(writer_free) struct writer writer = {0};
    AUTO_BUF struct buf stored = {0};
    AUTO_FREE char *path = locate(workspace, OWN_NAME);
    if (!settings_parse(&after, buf_text(left), left->length))
        return -EBADMSG;
    settings_parse(&before, global->given, strlen(global->given));
    find_changed(&before, &after, &changed);
    find_changed(&after, &before, &changed);
    keep_changes(global, &after, &changed, &changes);
    AUTO_CLOSE int lock = fd_open(workspace->state_lock, STORED_SETTINGS_LOCK, O_RDONLY | O_CREAT, 0600, 0);
    if (lock < 0 || TEMP_FAILURE_RETRY(flock(lock, LOCK_EX)) < 0)
        return lock < 0 ? lock : -errno;
    if (changes.all.count > SETTINGS_MAX || !read_own(path, &stored))
        return -EFBIG;
    settings_parse(&own, buf_text(&stored), stored.length);
    SETTING_FOREACH (setting, &own) {
        if (table_get(&changed, setting->name))
            write_values(&writer, &changes, setting->name);
        else
            write_setting(&writer, setting);
    }
    write_rest(&writer, &changes);
    return writer.text.length > OWN_MAX ? -EFBIG : replace(workspace, path, &writer.text);
}

static int merge_file(const struct workspace *workspace, const struct git_global *global, int dir,
                      const char *path)
{
    AUTO_BUF struct buf left = {0};
    int r = nofollow_read(dir, path, strlen(global->given) + OWN_MAX, &left);
    if (r < 0)
        return r == -ENOENT ? 0 : r;
    return text_equal(buf_text(&left), global->given) ? 0 : merge(workspace, global, &left);
}

int git_global_save(const struct workspace *workspace, const struct git_global *global)
{
    AUTO_FREE char *usual = locate(workspace, USUAL_NAME);
    struct identity found;
    /* The command may have removed the link, or put a file in its place, as `sed -i` and `mv` do. An older
     * file is another call's. */
    if (identity_read(AT_FDCWD, usual, &found) < 0 ||
        (found.type && (found.type != S_IFREG || found.changed < global->made)))
        return global->folder < 0 ? 0 : merge_file(workspace, global, global->folder, path_name(GIVEN_PATH));
    int r = found.type ? merge_file(workspace, global, AT_FDCWD, usual)
                       : merge(workspace, global, &(struct buf){0});
    /* The next call's sandbox may be built already. */
    if (!found.type || unlink(usual) == 0)
        (void)!file_seed(AT_FDCWD, usual, GIVEN_PATH);
    return r;
}

void git_global_free(struct git_global *global)
{
    if (global->given)
        fd_close(&global->folder);
    free(global->copy);
    free(global->given);
}
