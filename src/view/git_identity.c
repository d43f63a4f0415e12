#include "view/git_identity.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/nofollow.h"
#include "base/path.h"
#include "base/text.h"
#include "view/certificates.h"
#include "view/git_kept.h"
#include "view/git_rewrites.h"
#include "view/operator_file.h"
#include "view/settings_filter.h"
#include "view/toolchain.h"
#include "workspace/environment.h"
#include "workspace/spelling.h"

#define INCLUDE_DEPTH_MAX 3
#define INCLUDES_MAX 32
#define LIST_LIMIT (256 * KIB)
#define IN_ROOT_LIMIT (64 * KIB)
#define TEMPLATE_SETTING "init.templatedir"
#define INCLUDED_PATH "/etc/stile/gitconfig-%u"

static const char *const includes[] = {"include.path", "includeif.*.path", NULL};
static const char *const authorities[] = {"http.sslcainfo", "http.*.sslcainfo", NULL};

/* Each names a folder with hooks in it. */
static const char *const hook_settings[] = {"core.hookspath", TEMPLATE_SETTING};

/* Each names a file, which is copied unless it is in the view. */
static const struct {
    const char *setting, *inside;
    const char *usual;   /* in the folder of the user's settings */
    bool needs_previous; /* it is left out if the file of the row before is */
} named_files[] = {
    /* Without it, `git add -A` would commit what the user keeps out of every project. */
    {"core.excludesfile", "/etc/gitignore", "git/ignore"},
    {"core.attributesfile", "/etc/gitattributes-global", "git/attributes"},
    {"mailmap.file", "/etc/stile/mailmap"},
    {"commit.template", "/etc/stile/commit-template"},
    {"diff.orderfile", "/etc/stile/diff-order"},
    {"blame.ignorerevsfile", "/etc/stile/ignored-revisions"},
    {"gpg.ssh.revocationfile", "/etc/stile/revoked-signers"},
    {"gpg.ssh.allowedsignersfile", "/etc/stile/allowed-signers", .needs_previous = true},
};

/* A detached git would be killed when its call ends. */
#define OWN_SETTINGS "[gc]\n\tautoDetach = false\n[maintenance]\n\tautoDetach = false\n"

struct gathering {
    const struct workspace *workspace;
    const struct broker_config *credentials; /* may be NULL */
    struct buf text, left_out;
    size_t system_length; /* of `text`: what came from the system's file */
    char *named[COUNT(named_files)];
    bool is_refused[COUNT(named_files)];
    char *hook_folders[COUNT(hook_settings)];
    bool may_show[COUNT(hook_settings)]; /* a command cannot have chosen it */
    struct git_signing *signing;         /* may be NULL */
    unsigned files;
    struct view *view;           /* may be NULL */
    bool is_elsewhere;           /* in an include that may not hold for the workspace itself */
    bool is_undecided;           /* and only git can tell, as for a branch */
    struct git_sources *sources; /* may be NULL */
    bool is_in_root; /* in a file that a command may have written, and so might name any other to be shown */
};

static char *expand(const struct gathering *gathering, const char *file, const char *path)
{
    AUTO_FREE char *folder = path_parent(file);
    return text_after(path, "~/") ? path_join(gathering->workspace->home, path + 2) : path_join(folder, path);
}

bool git_sources_are_current(const struct git_sources *sources)
{
    return file_stamp_all(&sources->tried) == sources->stamp;
}

void git_sources_free(struct git_sources *sources)
{
    buf_free(&sources->global);
    strv_free(&sources->copied);
    strv_free(&sources->tried);
    strv_free(&sources->notes);
    hook_inputs_free(&sources->hook_inputs);
}

static void watch(const struct gathering *gathering, const char *path)
{
    if (!gathering->sources)
        return;
    strv_add(&gathering->sources->tried, path);
    gathering->sources->stamp = file_add_to_stamp(gathering->sources->stamp, path);
}

/* Settings often include a file that only some machines have. Of any other, a note must not tell whether it
 * exists. */
static bool is_worth_a_note(const struct workspace *workspace, const char *path)
{
    static const char *const optional[] = {".gitconfig*", "config.local", "*.gitconfig", NULL};
    AUTO_FREE char *clean = path_clean("/", path);
    return !path_within(clean, &workspace->hidden) &&
           (!text_matches_any(path_name(clean), optional) || access(clean, F_OK) == 0);
}

/* Returns the path of the file or folder that a setting names, to be freed. NULL if it may not name that. */
static char *follow(const struct gathering *gathering, const char *file, const char *value)
{
    AUTO_FREE char *path = expand(gathering, file, value);
    if (!gathering->is_in_root)
        return TAKE(path);
    /* Without its links, of which a command could change one. */
    char *shown = operator_file_find_shown(gathering->workspace, path);
    watch(gathering, path);
    if (!shown && gathering->sources && value[0] && is_worth_a_note(gathering->workspace, path))
        operator_file_note(
            path,
            "git's settings name it in a file that a command could have changed. --read would let it count",
            &gathering->sources->notes);
    return shown;
}

static bool read_trusted(const struct gathering *gathering, const char *path, size_t limit, struct buf *text)
{
    struct git_sources *sources = gathering->sources;
    if (operator_file_read(gathering->workspace, path, limit, text, sources ? &sources->copied : NULL))
        return true;
    if (sources)
        operator_file_note(path, operator_file_objection(gathering->workspace, path, limit), &sources->notes);
    return false;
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
    AUTO_FREE char *spelled = spelling_apply(gathering->workspace, gathering->workspace->spelling, folder);
    int flags = exact ? 0 : FNM_CASEFOLD;
    return fnmatch(pattern, folder, flags) == 0 || fnmatch(pattern, spelled, flags) == 0;
}

static void note_signing(const struct gathering *gathering, const struct git_setting *setting)
{
    static const char *const yes[] = {"[Tt]rue", "[Yy]es", "[Oo]n", "1", NULL};
    struct git_signing *signing = gathering->signing;
    if (text_equal(setting->name, "commit.gpgsign"))
        signing->signs_commits = !setting->value || text_matches_any(setting->value, yes);
    if (text_equal(setting->name, "tag.gpgsign"))
        signing->signs_tags = !setting->value || text_matches_any(setting->value, yes);
    if (text_equal(setting->name, "tag.forcesignannotated"))
        signing->signs_annotated_tags = !setting->value || text_matches_any(setting->value, yes);
    if (text_equal(setting->name, "gpg.format"))
        signing->uses_ssh = text_equal(setting->value, "ssh");
    if (!gathering->is_in_root && setting->value && text_equal(setting->name, "user.signingkey")) {
        free(signing->key);
        signing->key = xstrdup(setting->value);
    }
}

static void add_setting(struct gathering *gathering, const char *name, const char *value)
{
    git_config_write(&gathering->text, &(struct git_setting){(char *)name, (char *)value}, NULL);
}

static void add_authority(struct gathering *gathering, const char *file, const struct git_setting *setting)
{
    if (!gathering->view || ++gathering->files > INCLUDES_MAX || text_has_login(setting->name))
        return;
    AUTO_FREE char *path = follow(gathering, file, setting->value),
                   *name = xformat("git-%u", gathering->files);
    if (!path)
        return;
    watch(gathering, path);
    AUTO_FREE char *inside =
        certificates_show(gathering->workspace, gathering->view, name, path, gathering->view);
    if (inside)
        add_setting(gathering, setting->name, inside);
}

/* This and the next return whether the setting is one of theirs. */
static bool note_named_file(struct gathering *gathering, const char *file, const struct git_setting *setting)
{
    for (size_t i = 0; i < COUNT(named_files); i++) {
        if (!text_equal(setting->name, named_files[i].setting))
            continue;
        free(TAKE(gathering->named[i]));
        /* git looks for any other in each work tree. */
        bool is_fixed = text_after(setting->value, "~/") || setting->value[0] == '/';
        if (is_fixed)
            gathering->named[i] = follow(gathering, file, setting->value);
        else
            add_setting(gathering, setting->name, setting->value);
        gathering->is_refused[i] = is_fixed && !gathering->named[i];
        return true;
    }
    return false;
}

static bool note_hook_folder(struct gathering *gathering, const char *file, const struct git_setting *setting)
{
    for (size_t i = 0; i < COUNT(hook_settings); i++) {
        if (!text_equal(setting->name, hook_settings[i]))
            continue;
        free(gathering->hook_folders[i]);
        gathering->may_show[i] = !gathering->is_in_root;
        gathering->hook_folders[i] = text_after(setting->value, "~/") || setting->value[0] == '/'
                                         ? follow(gathering, file, setting->value)
                                         : xstrdup(setting->value);
        return true;
    }
    return false;
}

static void gather(struct gathering *gathering, const char *file, unsigned depth);

/* git judges the condition itself, for whichever repository a command uses. */
static void include(struct gathering *gathering, const char *file, const struct git_setting *setting,
                    unsigned depth)
{
    AUTO_FREE char *included = follow(gathering, file, setting->value), *folder = path_parent(file);
    if (!included)
        return;
    AUTO_FREE char *inside = xformat(INCLUDED_PATH, gathering->files);
    const char *relative =
        text_matches_any(setting->name,
                         (const char *const[]){"includeif.gitdir:./*", "includeif.gitdir/i:./*", NULL})
            ? strchr(setting->name, ':') + 1
            : NULL;
    AUTO_FREE char *name =
        relative ? xformat("%.*s%s%s", (int)(relative - setting->name), setting->name, folder, relative + 1)
                 : xstrdup(setting->name);
    struct buf outer = gathering->text;
    bool was_elsewhere = gathering->is_elsewhere, was_undecided = gathering->is_undecided;
    gathering->is_undecided |= !was_elsewhere && text_after(setting->name, "includeif.") &&
                               !text_after(setting->name, "includeif.gitdir");
    gathering->text = (struct buf){0};
    gathering->is_elsewhere |= !is_included(gathering, file, setting->name);
    gather(gathering, included, depth + 1);
    AUTO_BUF struct buf inner = gathering->text;
    gathering->text = outer;
    gathering->is_elsewhere = was_elsewhere;
    gathering->is_undecided = was_undecided;
    if (text_equal(name, "include.path")) {
        buf_add_text(&gathering->text, buf_text(&inner));
    } else if (inner.length && gathering->view) {
        view_add(gathering->view, VIEW_FILE, inside, inner.data);
        add_setting(gathering, name, inside);
    }
}

static void gather_text(struct gathering *gathering, const char *file, const struct buf *text, unsigned depth)
{
    AUTO_GIT_CONFIG struct git_config config = {0};
    git_config_parse(buf_text(text), text->length, &config);
    for (size_t i = 0; i < config.count; i++) {
        const struct git_setting *setting = &config.settings[i];
        if (git_setting_is_header(setting) || !strchr(setting->name, '.'))
            continue;
        if (gathering->signing && !gathering->is_elsewhere)
            note_signing(gathering, setting);
        AUTO_FREE char *rule = git_rewrite_name(setting, gathering->credentials);
        if (rule || git_kept_as_it_is(setting)) {
            add_setting(gathering, rule ?: setting->name, setting->value);
        } else if (git_kept_screened(setting->name)) {
            AUTO_FREE char *value = setting->value ? settings_screen(setting->value, NULL) : NULL;
            add_setting(gathering, setting->name, value);
        } else if (setting->value && text_matches_any(setting->name, authorities)) {
            add_authority(gathering, file, setting);
        } else if (setting->value && text_matches_any(setting->name, includes)) {
            if (depth < INCLUDE_DEPTH_MAX)
                include(gathering, file, setting, depth);
        } else if (gathering->is_elsewhere) {
            /* Only a note can tell of one that holds on some branches. */
            if (gathering->is_undecided)
                git_config_write(&gathering->left_out, &(struct git_setting){setting->name, "undecided"},
                                 NULL);
        } else if (!(setting->value && (note_named_file(gathering, file, setting) ||
                                        note_hook_folder(gathering, file, setting)))) {
            git_config_write(&gathering->left_out, setting, NULL);
        }
    }
}

/* The workspace may be the user's collection of such files. */
static void gather(struct gathering *gathering, const char *file, unsigned depth)
{
    AUTO_BUF struct buf text = {0};
    if (++gathering->files > INCLUDES_MAX)
        return;
    watch(gathering, file);
    if (access(file, R_OK) < 0)
        return;
    AUTO_FREE char *in_root = operator_file_find_in_root(gathering->workspace, file);
    bool was_in_root = gathering->is_in_root;
    gathering->is_in_root |= in_root != NULL;
    int r = in_root ? nofollow_read(AT_FDCWD, in_root, IN_ROOT_LIMIT, &text) : 0;
    if (r == -EFBIG && gathering->sources)
        operator_file_note(file, "it is too large", &gathering->sources->notes);
    if (in_root ? r == 0 : read_trusted(gathering, file, GIT_CONFIG_LIMIT, &text))
        gather_text(gathering, file, &text, depth);
    gathering->is_in_root = was_in_root;
}

/* False if the file exists, and is left out. */
static bool copy_list(struct gathering *gathering, size_t index, struct view *view)
{
    const char *source = gathering->named[index], *path = named_files[index].inside;
    AUTO_BUF struct buf text = {0};
    if (!source)
        return !gathering->is_refused[index];
    watch(gathering, source);
    if (access(source, R_OK) < 0)
        return true;
    AUTO_FREE char *shown = operator_file_find_shown(gathering->workspace, source);
    if (!shown && !read_trusted(gathering, source, LIST_LIMIT, &text))
        return false;
    /* A generated file cannot hold a NUL, as ssh's revocation lists do. */
    AUTO_FREE char *binary = strlen(buf_text(&text)) < text.length ? realpath(source, NULL) : NULL;
    if (!shown)
        view_add(view, binary ? VIEW_READ : VIEW_FILE, path, binary ?: buf_text(&text));
    add_setting(gathering, named_files[index].setting, shown ?: path);
    /* git would pass over what a command wrote at the usual place. */
    AUTO_FREE char *usual = named_files[index].usual ? xformat("%s/.config/%s", gathering->workspace->home,
                                                               named_files[index].usual)
                                                     : NULL;
    if (!shown && text_equal(source, usual))
        view_add(view, VIEW_SEED, usual, path);
    return true;
}

static bool may_show_hooks(const struct view_search *search, const char *real)
{
    const struct workspace *workspace = search->workspace;
    struct stat status;
    return stat(real, &status) == 0 && S_ISDIR(status.st_mode) && !search_forbids(search, real) &&
           !path_holds_any(real, &workspace->roots) && !path_within(real, &workspace->hidden) &&
           !path_beneath(real, workspace->state_root);
}

/* It is often a clone, with its login. A template has its hooks one level down, beside settings that may hold
 * anything. */
static void show_hook_folder(struct view_search *search, const char *real, bool is_template)
{
    AUTO_FREE char *inner = path_join(real, "hooks"), *settings = path_join(real, "config");
    AUTO_SCREENING struct screening screening = {0};
    search_show_screened(search, real, SCREEN_NAMES, (struct reason){0});
    screen_folder(inner, SCREEN_NAMES, &screening);
    if (is_template && access(settings, F_OK) == 0)
        strv_add(&screening.secrets, settings);
    search_hide(search, &screening.secrets);
    toolchains_add_linked(search, real);
    toolchains_add_linked(search, inner);
}

static void add_hook_inputs(struct gathering *gathering, const char *folder)
{
    AUTO_STRV struct strv hooks = {0}, scripts = {0};
    AUTO_GIT_CONFIG struct git_config left_out = {0};
    AUTO(hook_inputs_free) struct hook_inputs unheard = {0};
    git_hooks_read(gathering->workspace, folder, &hooks, &scripts);
    STRV_FOREACH (hook, &hooks)
        watch(gathering, hook);
    git_config_parse(buf_text(&gathering->left_out), gathering->left_out.length, &left_out);
    hook_inputs_find(gathering->workspace, &hooks, &scripts, &left_out, &gathering->text,
                     gathering->sources ? &gathering->sources->hook_inputs : &unheard);
}

/* Without them, a commit that a hook would refuse succeeds. */
static void show_hooks(struct gathering *gathering, size_t index, struct view *view)
{
    const char *setting = hook_settings[index], *folder = gathering->hook_folders[index];
    AUTO(search_free) struct view_search search = {gathering->workspace, view};
    search_begin(&search);
    size_t first = view->count;
    if (folder[0] == '/')
        watch(gathering, folder);
    AUTO_FREE char *seen = folder[0] == '/' ? operator_file_find_shown(gathering->workspace, folder) : NULL;
    AUTO_FREE char *real = gathering->may_show[index] ? search_resolve(&search, folder) : NULL;
    bool shown = real && may_show_hooks(&search, real);
    if (shown) {
        show_hook_folder(&search, real, text_equal(setting, TEMPLATE_SETTING));
        add_hook_inputs(gathering, real);
    }
    for (size_t i = first; i < view->count; i++)
        watch(gathering, view->entries[i].path);
    add_setting(gathering, setting, shown ? real : seen ?: folder);
}

static void gather_all(struct gathering *gathering)
{
    const char *variable = getenv("XDG_CONFIG_HOME"), *home = gathering->workspace->home;
    AUTO_FREE char *settings =
        variable && variable[0] == '/' ? xstrdup(variable) : path_join(home, ".config");
    AUTO_FREE char *newer = path_join(settings, "git/config");
    AUTO_FREE char *older = path_join(home, ".gitconfig");
    for (size_t i = 0; i < COUNT(named_files); i++)
        gathering->named[i] = named_files[i].usual ? path_join(settings, named_files[i].usual) : NULL;
    gather(gathering, "/etc/gitconfig", 0);
    gathering->system_length = gathering->text.length;
    const char *named = getenv("GIT_CONFIG_GLOBAL");
    if (named && named[0] == '/') {
        gather(gathering, named, 0);
        return;
    }
    gather(gathering, newer, 0);
    gather(gathering, older, 0);
}

/* They win over a repository's own settings, so they stay variables. */
void git_identity_add_variables(const struct broker_config *credentials, struct strv *environment)
{
    AUTO_GIT_CONFIG struct git_config config = {0};
    size_t count = 0;
    git_config_read_variables(&config);
    for (size_t i = 0; i < config.count; i++) {
        const struct git_setting *setting = &config.settings[i];
        AUTO_FREE char *rule = git_rewrite_name(setting, credentials);
        if (!rule && !git_kept_as_it_is(setting))
            continue;
        AUTO_FREE char *key = xformat("GIT_CONFIG_KEY_%zu", count),
                       *value = xformat("GIT_CONFIG_VALUE_%zu", count);
        AUTO_FREE char *number = xformat("%zu", ++count);
        environment_put(environment, key, rule ?: setting->name);
        environment_put(environment, value, setting->value ?: "true");
        environment_put(environment, "GIT_CONFIG_COUNT", number);
    }
}

static void gathering_free(struct gathering *gathering)
{
    buf_free(&gathering->text);
    buf_free(&gathering->left_out);
    for (size_t i = 0; i < COUNT(named_files); i++)
        free(gathering->named[i]);
    for (size_t i = 0; i < COUNT(hook_settings); i++)
        free(gathering->hook_folders[i]);
}

void git_identity_read_signing(const struct workspace *workspace, struct git_signing *signing)
{
    AUTO(gathering_free) struct gathering gathering = {workspace, .signing = signing};
    AUTO_GIT_CONFIG struct git_config config = {0};
    gather_all(&gathering);
    git_config_read_variables(&config);
    for (size_t i = 0; i < config.count; i++)
        if (git_kept_by_name(config.settings[i].name))
            note_signing(&gathering, &config.settings[i]);
}

void git_signing_free(struct git_signing *signing)
{
    free(signing->key);
}

void git_identity_add(const struct workspace *workspace, const struct broker_config *credentials,
                      struct view *view, struct git_sources *sources)
{
    AUTO(gathering_free)
    struct gathering gathering = {workspace, credentials, .view = view, .sources = sources};
    gather_all(&gathering);
    bool has_previous = true;
    for (size_t i = 0; i < COUNT(named_files); i++)
        has_previous = (has_previous || !named_files[i].needs_previous) && copy_list(&gathering, i, view);
    for (size_t i = 0; i < COUNT(hook_settings); i++)
        if (gathering.hook_folders[i])
            show_hooks(&gathering, i, view);
    if (sources)
        buf_add_text(&sources->global, buf_text(&gathering.text) + gathering.system_length);
    buf_add_text(&gathering.text, OWN_SETTINGS);
    view_add(view, VIEW_FILE, GIT_SETTINGS_PATH, buf_text(&gathering.text));
    /* For a git that reads no system file. */
    AUTO_FREE char *newer = path_join(workspace->home, ".config/git/config");
    view_add(view, VIEW_SEED, newer, GIT_SETTINGS_PATH);
}
