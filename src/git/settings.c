#include "git/settings.h"

#include <fnmatch.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "git/table.h"

#define WORD "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"

enum value_kind {
    ANY_TEXT,
    URL,
    REMOTE, /* git takes a name that no remote has for a path */
    OWN_TREE,
    VERSION_ONE,
    ONLY_TRUE,
};

/* Where a setting may change. */
enum reach {
    WITH_GIT_WRITE,
    ONLY_IN_NEW, /* a repository that a call made */
    ANYWHERE,    /* if it was not set: it comes with a new branch or submodule */
};

static const struct harmless {
    const char *name;
    enum value_kind kind;
    enum reach reach;
} harmless[] = {
    {"branch.*.remote", REMOTE, ANYWHERE},
    {"branch.*.pushremote", REMOTE},
    {"branch.*.merge", ANY_TEXT, ANYWHERE},
    {"branch.*.rebase"},
    {"branch.*.description"},
    {"branch.*.vscode-merge-base"},
    {"remote.pushdefault", REMOTE},
    {"remote.*.url", URL},
    {"remote.*.pushurl", URL},
    {"remote.*.fetch"},
    {"remote.*.push"},
    {"remote.*.tagopt"},
    {"remote.*.prune"},
    {"remote.*.prunetags"},
    {"remote.*.skipdefaultupdate"},
    {"remote.*.gh-resolved"},
    {"lfs.repositoryformatversion", ANY_TEXT, ANYWHERE},
    {"submodule.active", ANY_TEXT, ANYWHERE},
    {"submodule.*.active", ANY_TEXT, ANYWHERE},
    {"submodule.*.url", URL, ANYWHERE},
    {"core.repositoryformatversion", VERSION_ONE},
    {"extensions.worktreeconfig", ONLY_TRUE},
    {"extensions.relativeworktrees", ONLY_TRUE},
    {"remote.*.promisor", ANY_TEXT, ONLY_IN_NEW},
    {"remote.*.partialclonefilter", ANY_TEXT, ONLY_IN_NEW},
    {"core.bare", ANY_TEXT, ONLY_IN_NEW},
    {"core.logallrefupdates", ANY_TEXT, ONLY_IN_NEW},
    {"core.ignorecase", ANY_TEXT, ONLY_IN_NEW},
    {"core.symlinks", ANY_TEXT, ONLY_IN_NEW},
    {"core.worktree", OWN_TREE, ONLY_IN_NEW},
    {"extensions.objectformat", ANY_TEXT, ONLY_IN_NEW},
    {"extensions.refstorage", ANY_TEXT, ONLY_IN_NEW},
};

/* With git:write these may have any value. None names a program or a file, hides a change, or expires an
 * object. */
/* clang-format off */
static const char *const preferences[] = {
    "user.name", "user.email", "user.useconfigonly", "author.name", "author.email", "committer.name", "committer.email",
    "core.sparsecheckout", "core.sparsecheckoutcone", "index.sparse", "core.autocrlf", "core.eol", "core.safecrlf",
    "core.filemode", "core.quotepath", "core.whitespace", "core.abbrev", "core.commentchar", "core.longpaths",
    "advice.*", "branch.autosetupmerge", "branch.autosetuprebase", "branch.sort", "tag.sort", "column.ui", "color.ui",
    "checkout.defaultremote", "commit.cleanup", "commit.verbose", "diff.algorithm", "diff.colormoved",
    "diff.mnemonicprefix", "diff.renamelimit", "diff.renames", "fetch.prune", "gc.auto", "init.defaultbranch",
    "log.date", "log.decorate", "log.follow", "maintenance.auto", "merge.conflictstyle", "merge.ff", "merge.log",
    "merge.renamelimit", "pull.ff", "pull.rebase", "push.autosetupremote", "push.default", "push.followtags",
    "rebase.autosquash", "rebase.autostash", "rebase.updaterefs", "rerere.enabled", "rerere.autoupdate",
    "merge.autostash", "status.branch", "status.short", "am.keepcr", "am.threeway", "am.messageid", "apply.whitespace",
    "apply.ignorewhitespace", "merge.renormalize", "merge.directoryrenames", "merge.renames", "rebase.rebasemerges",
    "rebase.missingcommitscheck", "rebase.forkpoint", "notes.rewriteref", "notes.rewritemode", "notes.rewrite.*",
    "notes.displayref", "notes.mergestrategy", "format.signoff", "i18n.commitencoding", "i18n.logoutputencoding",
    "diff.context", "diff.noprefix", "diff.indentheuristic", "grep.patterntype", "versionsort.suffix",
    "submodule.*.branch", "worktree.guessremote", "worktree.userelativepaths", NULL};
/* clang-format on */

struct merge {
    const struct git_settings_scope *scope;
    struct git_config private, host;
    struct git_table base_values, private_values, host_values;
    struct git_table changes; /* by name; a change that was refused has a value */
};

bool git_setting_is_preference(const char *name)
{
    return text_matches_any(name, preferences);
}

bool git_setting_is_cache(const char *name)
{
    return fnmatch("lfs.*.access", name, 0) == 0;
}

static const struct harmless *find_harmless(const char *name)
{
    for (size_t i = 0; i < COUNT(harmless); i++)
        if (fnmatch(harmless[i].name, name, 0) == 0)
            return &harmless[i];
    static const struct harmless preference = {0};
    return git_setting_is_preference(name) ? &preference : NULL;
}

static bool is_repository_at_root(const struct workspace *workspace, const char *path)
{
    AUTO_FREE char *entry = path_join(path, ".git");
    return strv_has(&workspace->roots, path) && access(entry, F_OK) == 0;
}

/* A push to a local repository runs that repository's hooks, so it must be out of a call's reach. git
 * resolves a relative path from whichever work tree it runs in, and a call can add one. */
static bool is_harmless_place(const struct git_settings_scope *scope, const char *written)
{
    static const char *const indirect[] = {"/proc/*", "/dev/*", NULL};
    if (written[0] != '/' || strchr(written, '%') || !path_climbs_only_at_start(written))
        return false;
    AUTO_FREE char *path = path_clean("/", written);
    if (is_repository_at_root(scope->workspace, path))
        return true;
    for (;;) {
        AUTO_FREE char *real = realpath(path, NULL);
        const char *judged = real ? real : path;
        if (text_matches_any(path, indirect) || path_within(judged, &scope->workspace->writable) ||
            path_beneath(judged, scope->workspace->state_root))
            return false;
        char *slash = strrchr(path, '/');
        if (slash == path)
            return true;
        *slash = '\0';
    }
}

static bool is_harmless_url(const struct git_settings_scope *scope, const char *url)
{
    static const char *const schemes[] = {"https://*", "http://*", "ssh://*", "git://*", NULL};
    for (const char *byte = url; *byte; byte++)
        if ((unsigned char)*byte < ' ')
            return false;
    if (text_after(url, "file:///"))
        return is_harmless_place(scope, url + strlen("file://"));
    if (url[0] == '-' || !url[0])
        return false;
    if (url[strcspn(url, ":/")] != ':')
        return is_harmless_place(scope, url);
    /* Any other scheme, and "name::address", starts a helper program. The host becomes an argument of ssh. */
    bool has_scheme = text_matches_any(url, schemes);
    const char *host = has_scheme ? strstr(url, "//") + 2 : url;
    const char *end = host + strspn(host, has_scheme ? WORD ".@-:[]" : WORD ".@-");
    if (end == host || host[strspn(host, "[")] == '-' || memmem(host, (size_t)(end - host), "@-", 2))
        return false;
    return has_scheme ? !*end || *end == '/' : *end == ':' && !strchr(":-", end[1]) && !strstr(url, "://");
}

static bool will_sync(const struct merge *merge, const char *name)
{
    const struct git_row *row = git_table_find(&merge->changes, name);
    return row && !row->value;
}

static void refuse(struct merge *merge, const char *name)
{
    struct git_row *row = git_table_find(&merge->changes, name);
    if (row && !row->value)
        row->value = xstrdup("refused");
}

static bool will_have_remote(const struct merge *merge, const char *remote)
{
    AUTO_FREE char *name = xformat("remote.%s.url", remote);
    return git_table_find(will_sync(merge, name) ? &merge->private_values : &merge->host_values, name);
}

/* As after `git remote rename`. */
static bool is_url_of_a_remote(const struct git_config *host, const char *url)
{
    for (size_t i = 0; i < host->count; i++)
        if (fnmatch("remote.*.url", host->settings[i].name, 0) == 0 &&
            text_equal(host->settings[i].value, url))
            return true;
    return false;
}

static bool is_harmless_value(const struct merge *merge, enum value_kind kind, const char *value)
{
    const struct git_settings_scope *scope = merge->scope;
    if (kind == ANY_TEXT || !value)
        return kind == ANY_TEXT;
    if (kind == VERSION_ONE || kind == ONLY_TRUE)
        return scope->new_folder || text_equal(value, kind == VERSION_ONE ? "1" : "true");
    if (kind == OWN_TREE) {
        AUTO_FREE char *tree = path_clean(scope->new_folder, value);
        return path_climbs_only_at_start(value) && text_equal(tree, scope->tree);
    }
    if (kind == REMOTE && (text_equal(value, ".") || will_have_remote(merge, value)))
        return true;
    if (kind == URL && !scope->frozen && is_url_of_a_remote(&merge->host, value))
        return true;
    /* A URL here would send the user's next push elsewhere. */
    return !(kind == REMOTE && scope->frozen) && is_harmless_url(scope, value);
}

/* Remotes' names are judged in a second round, once it is known which remotes there will be. */
static void judge_values(struct merge *merge, bool remote_names)
{
    for (size_t i = 0; i < merge->private.count; i++) {
        const struct git_setting *setting = &merge->private.settings[i];
        if (!will_sync(merge, setting->name))
            continue;
        const struct harmless *rule = find_harmless(setting->name);
        if (!rule || strstr(setting->name, "remote.-") ||
            ((rule->kind == REMOTE) == remote_names && !is_harmless_value(merge, rule->kind, setting->value)))
            refuse(merge, setting->name);
    }
}

/* A remote keeps its URL while a branch still names it. */
static void keep_named_remotes(struct merge *merge)
{
    for (size_t i = 0; i < merge->host.count; i++) {
        const struct git_setting *setting = &merge->host.settings[i];
        const struct harmless *rule = find_harmless(setting->name);
        if (!rule || rule->kind != REMOTE || !setting->value || will_sync(merge, setting->name) ||
            will_have_remote(merge, setting->value))
            continue;
        AUTO_FREE char *name = xformat("remote.%s.url", setting->value);
        refuse(merge, name);
    }
}

static bool may_change(const struct merge *merge, const char *name)
{
    /* Removing a branch, remote or submodule takes all of its settings along. */
    static const char *const removable[] = {"branch.*", "remote.*", "submodule.*.*", NULL};
    const struct harmless *rule = find_harmless(name);
    if (merge->scope->new_folder)
        return true;
    if (merge->scope->frozen)
        return rule && rule->reach == ANYWHERE && !git_table_find(&merge->base_values, name);
    if (!git_table_find(&merge->private_values, name))
        return text_matches_any(name, removable) ||
               (rule && rule->kind == ANY_TEXT && rule->reach != ONLY_IN_NEW);
    return rule && rule->reach != ONLY_IN_NEW;
}

static void judge(struct merge *merge, struct git_settings_outcome *outcome)
{
    AUTO_STRV struct strv names = {0};
    git_table_compare(&merge->base_values, &merge->private_values, &names);
    STRV_FOREACH (name, &names) {
        /* `git submodule deinit` removes it. It stays, since it ties the git folder to its work tree. */
        if (text_equal(name, "core.worktree") && !git_table_find(&merge->private_values, name))
            continue;
        if (!git_values_equal(git_table_get(&merge->private_values, name),
                              git_table_get(&merge->host_values, name)))
            git_table_add(&merge->changes, name, may_change(merge, name) ? NULL : xstrdup("refused"));
    }
    judge_values(merge, false);
    judge_values(merge, true);
    keep_named_remotes(merge);
    for (size_t i = 0; i < merge->changes.count; i++) {
        const char *name = merge->changes.rows[i].name, *before = git_table_get(&merge->base_values, name);
        if (!will_sync(merge, name)) {
            strv_add(&outcome->dropped, name);
            continue;
        }
        outcome->changed = true;
        if (!outcome->conflict && !git_values_equal(before, git_table_get(&merge->host_values, name)))
            outcome->conflict = xstrdup(name);
        if (git_table_find(&merge->private_values, name) &&
            (text_ends_with(name, ".pushurl") || (before && text_ends_with(name, ".url"))))
            strv_add(&outcome->repointed, name);
    }
}

/* Whether all the settings under a header go, and it with them. */
static bool empties(const struct merge *merge, size_t header)
{
    size_t i = header + 1;
    for (; i < merge->host.count && !git_setting_is_header(&merge->host.settings[i]); i++)
        if (!will_sync(merge, merge->host.settings[i].name))
            return false;
    return i > header + 1;
}

static void rewrite(const struct merge *merge, const struct buf *host, struct buf *text)
{
    const char *old = buf_text(host);
    size_t copied = 0;
    for (size_t i = 0; i < merge->host.count; i++) {
        const struct git_setting *setting = &merge->host.settings[i];
        if (git_setting_is_header(setting) ? !empties(merge, i) : !will_sync(merge, setting->name))
            continue;
        buf_add(text, old + copied, setting->start - copied);
        copied = setting->end + (git_setting_is_header(setting) && old[setting->end] == '\n');
    }
    buf_add(text, old + copied, host->length - copied);
    if (text->length && text->data[text->length - 1] != '\n')
        buf_add_char(text, '\n');
    /* A final backslash would join the next header to its value. */
    if (text_ends_with(buf_text(text), "\\\n") || text_ends_with(buf_text(text), "\\\r\n"))
        buf_add_char(text, '\n');
    const struct git_setting *previous = NULL;
    for (size_t i = 0; i < merge->private.count; i++) {
        if (will_sync(merge, merge->private.settings[i].name)) {
            git_config_write(text, &merge->private.settings[i], previous);
            previous = &merge->private.settings[i];
        }
    }
}

static bool load(const struct buf *text, struct git_config *config, struct git_table *values)
{
    if (text->length > GIT_CONFIG_LIMIT || !git_config_parse(text->data, text->length, config))
        return false;
    for (size_t i = 0; i < config->count; i++) {
        const char *value = config->settings[i].value;
        if (!git_setting_is_header(&config->settings[i]))
            git_table_add(values, config->settings[i].name,
                          value ? xformat("%zu:%s", strlen(value), value) : xstrdup("true"));
    }
    git_table_sort(values, true);
    return true;
}

bool git_settings_merge(const struct git_settings_scope *scope, const struct buf *base,
                        const struct buf *private, const struct buf *host,
                        struct git_settings_outcome *outcome)
{
    AUTO_GIT_CONFIG struct git_config before = {0};
    struct merge merge = {.scope = scope};
    bool parsed = load(base, &before, &merge.base_values) &&
                  load(private, &merge.private, &merge.private_values) &&
                  load(host, &merge.host, &merge.host_values);
    if (parsed) {
        judge(&merge, outcome);
        rewrite(&merge, host, &outcome->text);
    }
    git_config_free(&merge.private);
    git_config_free(&merge.host);
    git_table_free(&merge.base_values);
    git_table_free(&merge.private_values);
    git_table_free(&merge.host_values);
    git_table_free(&merge.changes);
    return parsed;
}

void git_settings_outcome_free(struct git_settings_outcome *outcome)
{
    buf_free(&outcome->text);
    strv_free(&outcome->dropped);
    strv_free(&outcome->repointed);
    free(outcome->conflict);
}

struct git_format git_settings_format(const struct buf *config)
{
    static const char *const promisors[] = {"extensions.partialclone", "remote.*.promisor", NULL};
    AUTO_GIT_CONFIG struct git_config settings = {0};
    git_config_parse(config->data, config->length, &settings);
    struct git_format format = {
        .hash_size =
            git_values_equal(git_config_get(&settings, "extensions.objectformat"), "sha256") ? 32 : 20,
        .reftable = git_values_equal(git_config_get(&settings, "extensions.refstorage"), "reftable"),
    };
    for (size_t i = 0; i < settings.count; i++)
        format.partial |= text_matches_any(settings.settings[i].name, promisors) &&
                          !git_values_equal(settings.settings[i].value, "false");
    return format;
}

bool git_settings_are_sparse(const struct buf *shared, const struct buf *own)
{
    AUTO_GIT_CONFIG struct git_config first = {0}, second = {0};
    if (!git_config_parse(shared->data, shared->length, &first) ||
        !git_config_parse(own->data, own->length, &second))
        return false;
    const char *value = git_values_equal(git_config_get(&first, "extensions.worktreeconfig"), "true")
                            ? git_config_get(&second, "core.sparsecheckout")
                            : NULL;
    if (!value)
        value = git_config_get(&first, "core.sparsecheckout");
    return value && text_matches_any(value, (const char *const[]){"[Tt]rue", "yes", "on", "1", NULL});
}
