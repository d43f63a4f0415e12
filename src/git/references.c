#include "git/references.h"

#include <pwd.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"

#define ACCOUNT_SIZE 4096

static const char *const hook_folder_settings[] = {"core.hookspath", "init.templatedir", NULL};
/* Aliases and diff or merge tools are missing: git runs those only when asked to, like any project script. */
/* clang-format off */
static const char *const command_settings[] = {
    "core.fsmonitor", "hook.*.command", "core.pager", "pager.*", "core.editor", "sequence.editor",
    "core.sshcommand", "core.askpass", "core.gitproxy", "core.alternaterefscommand", "credential.helper",
    "credential.*.helper", "filter.*.clean", "filter.*.smudge", "filter.*.process", "diff.external",
    "diff.*.command", "diff.*.textconv", "merge.*.driver", "interactive.difffilter", "gpg.program", "gpg.*.program",
    "gpg.ssh.defaultkeycommand", "remote.*.uploadpack", "remote.*.receivepack", "submodule.*.update",
    "trailer.*.cmd", "trailer.*.command", "gc.recentobjectshook", "uploadpack.packobjectshook",
    "lfs.customtransfer.*.path", "lfs.extension.*.clean", "lfs.extension.*.smudge", NULL};
static const char *const script_names[] = {
    "*.sh", "*.bash", "*.zsh", "*.py", "*.pl", "*.rb", "*.js", "*.mjs", "*.cjs", "*.ts", "*.php", "*.lua", NULL};
/* clang-format on */
static const char *const url_settings[] = {"remote.*.url", "remote.*.pushurl", NULL};
/* These name a remote, or else a URL. */
static const char *const remote_settings[] = {"branch.*.remote", "branch.*.pushremote", "remote.pushdefault",
                                              NULL};
static const char *const rewriting_settings[] = {"url.*.insteadof", "url.*.pushinsteadof", NULL};

char *git_rewrite_target(const char *name)
{
    const char *target = text_matches_any(name, rewriting_settings) ? name + strlen("url.") : NULL;
    return target ? xstrndup(target, (size_t)(strrchr(name, '.') - target)) : NULL;
}

static char *expand_home(const char *path, const char *home)
{
    if (path[0] != '~')
        return xstrdup(path);
    const char *rest = strchrnul(path, '/');
    if (rest == path + 1)
        return xformat("%s%s", home, rest);
    struct passwd entry, *account = NULL;
    char room[ACCOUNT_SIZE];
    AUTO_FREE char *user = xstrndup(path + 1, (size_t)(rest - path) - 1);
    getpwnam_r(user, &entry, room, sizeof room, &account);
    return account ? xformat("%s%s", account->pw_dir, rest) : NULL;
}

char *git_expand_path(const char *value, const char *home)
{
    const char *required = text_after(value, ":(optional)"), *path = required ? required : value;
    const char *installed = text_after(path, "%(prefix)/");
    if (installed)
        return installed[0] == '/' ? xstrdup(installed) : NULL;
    return path[0] ? expand_home(path, home) : NULL;
}

/* A word that starts with a substitution, such as "$PWD/x" or "$(git rev-parse --show-toplevel)/x", is taken
 * to start at the top of the work tree. */
static char *word_as_path(const char *word, const char *home)
{
    const char *slash = strchr(word, '/');
    if (text_after(word, "$HOME/") || text_after(word, "${HOME}/"))
        return xformat("%s%s", home, slash);
    return word[0] == '$' && slash ? xformat(".%s", slash) : git_expand_path(word, home);
}

static void add_word(struct git_references *references, const char *word, bool starts_command,
                     const char *home)
{
    const char *equals = strchr(word, '=');
    AUTO_FREE char *path = word_as_path(equals ? equals + 1 : word, home);
    if (!path || strpbrk(path, "*%$"))
        return;
    bool is_program =
        (starts_command && !equals && strchr(path, '/')) || text_matches_any(path, script_names);
    strv_add_owned(is_program ? &references->programs : &references->arguments, TAKE(path));
}

/* Reads one word as a shell would, and returns what follows it. A command substitution stays as "$". */
static const char *read_word(const char *text, struct buf *word)
{
    for (char quote = 0; *text && (quote || !strchr(" \t\n;&|()<>", *text)); text++) {
        if (quote != '\'' && (*text == '`' || text_after(text, "$("))) {
            const char *end = strchr(text + 1, *text == '`' ? '`' : ')');
            buf_add_char(word, '$');
            text = end ? end : text + strlen(text) - 1;
        } else if (quote ? *text == quote : *text == '"' || *text == '\'') {
            quote = quote ? '\0' : *text;
        } else {
            text += *text == '\\' && quote != '\'' && text[1];
            buf_add_char(word, *text);
        }
    }
    return text;
}

/* This does not have to understand the command: a word too many only protects one more file. */
static void add_command(struct git_references *references, const char *text, const char *home, int depth)
{
    /* git-lfs's is in most people's settings, and `clean` is a likely name for a file of theirs. */
    static const char *const no_files[] = {"git-lfs clean -- %f", "git-lfs smudge -- %f", NULL};
    bool starts_command = true;
    if (text_matches_any(text, no_files))
        return;
    while (*text) {
        AUTO_BUF struct buf word = {0};
        const char *end = read_word(text, &word);
        if (end == text) {
            starts_command |= strchr("\n;&|(", *text++) != NULL;
            continue;
        }
        text = end;
        if (!word.length)
            continue;
        bool is_phrase = strpbrk(word.data, " \t\n;&|") != NULL;
        /* Either a name with a space in it, or a script as in `sh -c '...'`. */
        if (is_phrase && !starts_command)
            strv_add(&references->arguments, word.data);
        else
            add_word(references, word.data, starts_command, home);
        if (is_phrase && !starts_command && depth < GIT_COMMAND_DEPTH_LIMIT)
            add_command(references, word.data, home, depth + 1);
        starts_command &=
            strchr(word.data, '=') || text_equal(word.data, "exec") || text_equal(word.data, "env");
    }
}

bool git_setting_is_command(const char *name)
{
    return text_matches_any(name, command_settings);
}

static void set_hooks_path(struct git_references *references, const char *path)
{
    free(references->hooks_path);
    references->hooks_path = xstrdup(path);
}

void git_references_add(struct git_references *references, const struct git_setting *setting,
                        const char *home)
{
    const char *name = setting->name, *value = setting->value;
    if (!value || !value[0])
        return;
    if (text_matches_any(name, hook_folder_settings)) {
        char *folder = git_expand_path(value, home);
        if (folder && text_equal(name, "core.hookspath"))
            set_hooks_path(references, folder);
        if (folder)
            strv_add_owned(&references->hook_folders, folder);
    } else if (git_setting_is_command(name)) {
        /* Some are run without a shell, or after git has expanded them as one path. */
        char *whole = git_expand_path(value, home);
        if (whole)
            strv_add_owned(&references->arguments, whole);
        const char *required = text_after(value, ":(optional)"), *command = required ? required : value;
        const char *installed = text_after(command, "%(prefix)/");
        add_command(references, installed ? installed : command + (command[0] == '!'), home, 0);
    } else if (text_matches_any(name, url_settings) ||
               (text_matches_any(name, remote_settings) && strpbrk(value, "/."))) {
        strv_add(&references->urls, value);
    } else if (text_equal(name, "extensions.objectformat")) {
        references->sha256 = text_equal(value, "sha256");
    } else if (text_matches_any(name, rewriting_settings)) {
        strv_add(&references->url_prefixes, value);
        strv_add_owned(&references->url_replacements, git_rewrite_target(name));
    }
}

void git_references_add_all(struct git_references *references, const struct git_references *more)
{
    strv_add_all(&references->hook_folders, &more->hook_folders);
    if (more->hooks_path)
        set_hooks_path(references, more->hooks_path);
    strv_add_all(&references->programs, &more->programs);
    strv_add_all(&references->arguments, &more->arguments);
    strv_add_all(&references->urls, &more->urls);
    strv_add_all(&references->url_prefixes, &more->url_prefixes);
    strv_add_all(&references->url_replacements, &more->url_replacements);
}

static char *without_percent_escapes(const char *text)
{
    struct buf plain = {0};
    for (; *text; text++) {
        bool escaped = text[0] == '%' && strspn(text + 1, "0123456789abcdefABCDEF") >= 2;
        buf_add_char(&plain, (char)(escaped ? strtol((char[]){text[1], text[2], '\0'}, NULL, 16) : *text));
        text += escaped ? 2 : 0;
    }
    return buf_take(&plain);
}

static void add_if_local(struct strv *paths, const char *url, const char *home)
{
    const char *located = text_after(url, "file://");
    char *path = located                          ? without_percent_escapes(strchrnul(located, '/'))
                 : url[strcspn(url, ":/")] != ':' ? expand_home(url, home)
                                                  : NULL;
    if (path && path[0])
        strv_add_once(paths, path);
    free(path);
}

void git_references_list_remotes(const struct git_references *references, const char *home,
                                 struct strv *paths)
{
    STRV_FOREACH (url, &references->urls) {
        add_if_local(paths, url, home);
        for (size_t i = 0; i < references->url_prefixes.count; i++) {
            const char *rest = text_after(url, references->url_prefixes.items[i]);
            AUTO_FREE char *rewritten =
                rest ? xformat("%s%s", references->url_replacements.items[i], rest) : NULL;
            if (rewritten)
                add_if_local(paths, rewritten, home);
        }
    }
}

void git_references_free(struct git_references *references)
{
    struct strv *lists[] = {&references->hook_folders, &references->programs,
                            &references->arguments,    &references->urls,
                            &references->url_prefixes, &references->url_replacements};
    for (size_t i = 0; i < COUNT(lists); i++)
        strv_free(lists[i]);
    free(TAKE(references->hooks_path));
}
