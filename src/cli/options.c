#include "cli/options.h"

#include <errno.h>
#include <fcntl.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "cgroup/defaults.h"
#include "cli/trusted.h"
#include "policy/load.h"
#include "policy/settings.h"

#define SECONDS_MAX 1e9

/* Flags are read first and applied later, since the files that they override come before them. */
struct flags {
    const char *directory;
    struct strv files;
    struct strv keys, values;
    char *first; /* the first POLICY flag */
    bool help;
};

struct argument_cursor {
    char **argv;
    const char *attached; /* what followed "=" in the current flag */
};

static int take_value(struct argument_cursor *cursor, const char *flag, const char **value)
{
    if (cursor->attached)
        *value = TAKE(cursor->attached);
    else if (*cursor->argv)
        *value = *cursor->argv++;
    else
        return complain("%s needs a value", flag);
    return 0;
}

static void add_setting(struct flags *flags, const char *key, const char *value)
{
    strv_add(&flags->keys, key);
    strv_add(&flags->values, value);
}

static int read_policy_flag(const struct options *options, const char *flag, struct argument_cursor *cursor,
                            struct flags *flags)
{
    const char *value = "true";
    if (text_equal(flag, "-C"))
        return take_value(cursor, flag, &flags->directory);
    if (text_equal(flag, "--policy")) {
        int status = take_value(cursor, flag, &value);
        strv_add(&flags->files, value);
        return status;
    }
    for (const struct shorthand *shorthand = shorthands; shorthand->flag; shorthand++)
        if (text_equal(flag, shorthand->flag)) {
            add_setting(flags, shorthand->key, shorthand->value);
            return 0;
        }
    for (const struct setting *setting = settings; setting->key; setting++)
        if (text_equal(flag, setting->flag)) {
            int status = setting->type == SETTING_SWITCH ? 0 : take_value(cursor, flag, &value);
            add_setting(flags, setting->key, value);
            return status;
        }
    return complain("unknown flag %s. %s", flag,
                    options->starts_agent ? "The agent's own flags go after --, and --help lists stile's"
                                          : "--help lists the flags");
}

static int read_flag(const struct options *options, const char *flag, struct argument_cursor *cursor,
                     struct flags *flags)
{
    if (text_equal(flag, "--help") || text_equal(flag, "-h")) {
        flags->help = true;
        return 0;
    }
    for (const struct own_option *own = options->own; own && own->name; own++) {
        if (!text_equal(flag, own->name))
            continue;
        if (own->set)
            *own->set = true;
        return own->value ? take_value(cursor, flag, own->value) : 0;
    }
    if (options->no_policy)
        return complain("unknown flag %s. --help lists the flags", flag);
    if (!flags->first)
        flags->first = xstrdup(flag);
    return read_policy_flag(options, flag, cursor, flags);
}

static int read_arguments(const struct options *options, char **argv, struct flags *flags,
                          struct strv *operands)
{
    struct argument_cursor cursor = {argv + 1};
    for (bool ended = false; *cursor.argv;) {
        const char *word = *cursor.argv++;
        if (ended || word[0] != '-' || !word[1]) {
            strv_add(operands, word);
            ended = ended || !options->mixed;
        } else if (text_equal(word, "--")) {
            ended = true;
        } else {
            const char *equals = word[1] == '-' ? strchr(word, '=') : NULL;
            AUTO_FREE char *flag = equals ? xstrndup(word, (size_t)(equals - word)) : xstrdup(word);
            cursor.attached = equals ? equals + 1 : NULL;
            int status = read_flag(options, flag, &cursor, flags);
            if (status || cursor.attached)
                return status ? status : complain("%s takes no value", flag);
        }
    }
    return 0;
}

static void print_flag(const char *flag, const char *argument, const char *help)
{
    AUTO_FREE char *usage = xformat("%s %s", flag, argument ? argument : "");
    printf("  %-27s  %s\n", usage, help);
}

static int print_help(const struct options *options)
{
    printf("%s%s", options->help, text_ends_with(options->help, "\n") ? "" : "\n");
    if (options->no_policy)
        return 0;
    printf("\nPOLICY flags (relative paths are beneath the workspace):\n");
    for (const struct shorthand *shorthand = shorthands; shorthand->flag; shorthand++)
        if (text_equal(shorthand->key, "mode"))
            print_flag(shorthand->flag, NULL, shorthand->help);
    print_flag("-C", "DIR", "The workspace (default: the current folder)");
    print_flag("--policy", "FILE", "Settings as strict JSON; flags override them");
    for (const struct setting *setting = settings; setting->key; setting++) {
        if (!setting->flag)
            continue;
        print_flag(setting->flag, setting->argument, setting->help);
        for (const struct shorthand *shorthand = shorthands; shorthand->flag; shorthand++)
            if (text_equal(shorthand->key, setting->key))
                print_flag(shorthand->flag, NULL, shorthand->help);
    }
    return 0;
}

enum flag_origin {
    FROM_USER,      /* the user's own file, if there is one */
    FROM_FLAG,      /* --policy */
    FROM_WORKSPACE, /* .stile.json, if there is one */
};

/* Returns 1 if there was a file. */
static int load_file(struct policy *policy, const char *path, enum flag_origin origin, struct error *error)
{
    struct stat status;
    AUTO_BUF struct buf text = {0};
    strv_add_once(&policy->files, path);
    /* A dangling link is a file that went missing, and not the absence of one. */
    if (origin != FROM_FLAG && lstat(path, &status) < 0 && (errno == ENOENT || errno == ENOTDIR))
        return 0;
    /* Only the operator may name a pipe. */
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | (origin == FROM_FLAG ? 0 : O_NONBLOCK));
    int r = fd < 0 ? -errno : fd_read_all(fd, POLICY_SIZE_MAX, &text);
    if (r < 0)
        return error_from(error, r, "read policy", "%s", path);
    r = policy_apply_text(policy, path, buf_text(&text), text.length, origin == FROM_WORKSPACE, error);
    return r < 0 ? r : 1;
}

static int apply_flags(const struct flags *flags, struct policy *policy, struct error *error)
{
    for (size_t i = 0; i < flags->keys.count; i++) {
        const struct setting *setting = setting_find(flags->keys.items[i]);
        int r = setting_apply(setting, flags->values.items[i], policy, error);
        if (r < 0) {
            snprintf(error->step, sizeof error->step, "%s", setting->flag);
            return r;
        }
    }
    return 0;
}

static bool resolves_within(const char *path, const struct strv *folders)
{
    AUTO_FREE char *real = realpath(path, NULL);
    STRV_FOREACH (folder, folders) {
        AUTO_FREE char *real_folder = realpath(folder, NULL);
        if (real && real_folder && path_beneath(real, real_folder))
            return true;
    }
    /* Opening the workspace reports a path that is missing. */
    return !real;
}

/* The file's `writable` was narrowed as text, and a link in the workspace may lead anywhere. */
static int load_workspace_file(struct policy *policy, struct error *error)
{
    AUTO_FREE char *path = path_join(policy->workspace, ".stile.json");
    AUTO_STRV struct strv allowed = {0};
    strv_add_all(&allowed, &policy->writable);
    int r = load_file(policy, path, FROM_WORKSPACE, error);
    STRV_FOREACH (asked, &policy->writable)
        if (r >= 0 && allowed.count && !strv_has(&allowed, asked) && !resolves_within(asked, &allowed))
            r = error_set(error, EPERM, "read policy",
                          "%s: writable: %s leads out of what the operator lets be written", path, asked);
    return r;
}

const char *options_home(void)
{
    const char *home = getenv("HOME");
    const struct passwd *account = home && home[0] == '/' ? NULL : getpwuid(geteuid());
    return account ? account->pw_dir : home && home[0] == '/' ? home : NULL;
}

static int load_policy(const struct flags *flags, struct policy *policy, struct error *error)
{
    AUTO_FREE char *current = getcwd(NULL, 0);
    if (!current && !(flags->directory && flags->directory[0] == '/'))
        return error_system(error, "open workspace", "cannot find the current folder");
    const char *home = options_home();
    if (!home)
        return error_set(error, ENOENT, "open workspace", "HOME is not set to an absolute path");
    if (flags->directory && !flags->directory[0])
        return error_set(error, EINVAL, "-C", "the value is empty");
    AUTO_FREE char *workspace =
        path_clean(current ? current : "/", flags->directory ? flags->directory : ".");
    AUTO_FREE char *clean_home = path_clean("/", home);
    policy_init(policy, workspace, clean_home);
    policy->network.proxy_exceptions = getenv("no_proxy") ?: getenv("NO_PROXY");
    policy->network.has_proxy_variable = (getenv("https_proxy") ?: getenv("HTTPS_PROXY") ?: "")[0];
    policy->workspace_was_named = flags->directory;

    const char *settings_home = getenv("XDG_CONFIG_HOME");
    AUTO_FREE char *own = settings_home && settings_home[0] == '/'
                              ? path_clean(settings_home, "stile/policy.json")
                              : path_clean(home, ".config/stile/policy.json");
    int r = load_file(policy, own, FROM_USER, error);
    bool own_loaded = r > 0;
    STRV_FOREACH (file, &flags->files) {
        AUTO_FREE char *path = path_clean(current ? current : "/", file);
        if (r >= 0)
            r = load_file(policy, path, FROM_FLAG, error);
    }
    if (r < 0 || (r = apply_flags(flags, policy, error)) < 0 ||
        (own_loaded && (r = trusted_check_policy(policy, own, error)) < 0))
        return r;
    if (policy->search.key_file)
        strv_add(&policy->hide, policy->search.key_file);
    /* Last, so that it is measured against all the rest. */
    limits_apply_defaults(&policy->limits);
    return load_workspace_file(policy, error);
}

int options_parse(const struct options *options, int argc, char **argv, struct policy *policy,
                  struct strv *operands)
{
    struct flags flags = {0};
    struct policy loaded = {0};
    struct strv words = {0};
    struct error error;
    if (options->starts_agent)
        add_setting(&flags, "repo", "true");
    if (options->mode)
        add_setting(&flags, "mode", options->mode);
    flags.directory = options->directory;
    int status = argc > 0 ? read_arguments(options, argv, &flags, &words) : EXIT_REFUSED;
    bool in_session = options->session && *options->session;
    if (status == 0 && flags.help)
        status = print_help(options);
    else if (status == 0 && in_session && flags.first)
        status = complain("%s cannot stand beside --session: a session keeps the policy that it was started "
                          "with. Start another one, with `stile session start NAME POLICY`",
                          flags.first);
    else if (status == 0 && (in_session || options->no_policy))
        status = OPTIONS_CONTINUE;
    else if (status == 0)
        status = load_policy(&flags, &loaded, &error) < 0 ? complain_error(&error) : OPTIONS_CONTINUE;
    free(flags.first);
    strv_free(&flags.files);
    strv_free(&flags.keys);
    strv_free(&flags.values);
    if (status == OPTIONS_CONTINUE && !operands && words.count)
        status = complain("%s takes flags only, not \"%s\"", argv[0], words.items[0]);
    if (status == OPTIONS_CONTINUE) {
        *policy = loaded;
        if (operands)
            *operands = words;
    } else {
        policy_free(&loaded);
        strv_free(&words);
    }
    return status;
}

int options_seconds(const char *flag, const char *text, int64_t *duration)
{
    char *end;
    double seconds = strtod(text, &end);
    if (end == text || (*end && strcmp(end, "s") != 0) || !(seconds >= 0.001 && seconds <= SECONDS_MAX))
        return complain("%s: \"%s\" is not a positive number of seconds", flag, text);
    *duration = (int64_t)(seconds * SECOND);
    return 0;
}
