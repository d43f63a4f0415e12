#include "view/git_hooks.h"

#include <ctype.h>
#include <string.h>
#include <unistd.h>

#include "audit/secrets.h"
#include "base/alloc.h"
#include "base/path.h"
#include "base/process.h"
#include "base/text.h"
#include "view/ecosystems.h"
#include "view/layouts.h"
#include "view/operator_file.h"
#include "view/settings_filter.h"

#define HOOKS_MAX 64
#define HOOK_SIZE_MAX (64 * KIB)
#define INPUTS_MAX 64
#define SETTINGS_MAX 2048
#define DIGITS_MAX 10
#define PATH_ENDS " \t\r\n\"'`~$*?;|&<>(){}[],:\\"

/* Without its lines of comment. To be freed. */
static char *read_script(const struct workspace *workspace, const char *hook)
{
    AUTO_BUF struct buf text = {0}, code = {0};
    AUTO_STRV struct strv lines = {0};
    if (access(hook, X_OK) == 0 && operator_file_read(workspace, hook, HOOK_SIZE_MAX, &text, NULL))
        strv_split(&lines, buf_text(&text), '\n');
    STRV_FOREACH (line, &lines)
        if (line[strspn(line, " \t")] != '#')
            buf_format(&code, "%s\n", line);
    return buf_take(&code);
}

void git_hooks_read(const struct workspace *workspace, const char *folder, struct strv *hooks,
                    struct strv *scripts)
{
    /* These stop nothing. */
    static const char *const passed_over[] = {"*.sample", "post-*", "post-*/*", "hooks/post-*", NULL};
    AUTO_STRV struct strv paths = {0};
    layout_expand(folder, NULL, "* */*", &paths);
    strv_sort(&paths);
    STRV_FOREACH (path, &paths)
        if (hooks->count < HOOKS_MAX && !text_matches_any(path_beneath(path, folder), passed_over))
            strv_add(hooks, path);
    STRV_FOREACH (hook, hooks)
        strv_add_owned(scripts, read_script(workspace, hook));
}

static bool is_in_name(char letter)
{
    return isalnum((unsigned char)letter) || letter == '-' || letter == '_';
}

static bool has_word(const char *script, const char *word)
{
    for (const char *at = script; (at = strcasestr(at, word)); at++)
        if ((at == script || !is_in_name(at[-1])) && !is_in_name(at[strlen(word)]))
            return true;
    return false;
}

/* An add-on such as git-secrets has the section of its own name. */
static bool names_setting(const struct workspace *workspace, const char *script, const char *name)
{
    int section = (int)strcspn(name, ".");
    AUTO_FREE char *command = xformat("git %.*s", section, name),
                   *add_on = xformat("git-%.*s", section, name);
    AUTO_FREE char *program = has_word(script, command) || has_word(script, add_on)
                                  ? program_find(add_on, &workspace->roots)
                                  : NULL;
    /* As in --get-regexp '^hooks\.', or in "hooks.$1". */
    AUTO_FREE char *pattern = xformat("%.*s\\.", section, name), *computed = xformat("%.*s.$", section, name);
    return program || has_word(script, name) || strcasestr(script, pattern) || strcasestr(script, computed);
}

/* Any other value could be a secret. */
static bool is_switch_or_limit(const struct git_setting *setting)
{
    static const char *const switches[] = {"", "true", "false", "yes", "no", "on", "off", NULL};
    static const char *const limits[] = {"*max*", "*min*", "*size*", "*limit*", "*length*", "*width*", NULL};
    AUTO_FREE char *value = xstrdup(setting->value ?: "");
    size_t digits = strspn(value, "0123456789");
    text_make_lower(value);
    const char *key = strrchr(setting->name, '.') + 1;
    return text_matches_any(value, switches) ||
           (digits && digits <= DIGITS_MAX && strlen(value + digits) <= 1 && strchr("kmg", value[digits]) &&
            text_matches_any(key, limits) && secret_name((struct word){key, strlen(key)}) == SECRECY_NONE);
}

/* With all of its values or none, since a later one overrides. A name may hold a login too, and git's core
 * settings have a list of their own. */
static bool may_copy(const struct git_config *left_out, const char *name)
{
    static const char *const own[] = {"core.*", "index.*", "extensions.*", NULL};
    for (size_t i = 0; i < left_out->count; i++)
        if (text_equal(left_out->settings[i].name, name) && !is_switch_or_limit(&left_out->settings[i]))
            return false;
    AUTO_STRV struct strv parts = {0};
    strv_split(&parts, name, '.');
    STRV_FOREACH (part, &parts)
        if (strpbrk(part, ":@") || !settings_is_plain(part))
            return false;
    return !text_matches_any(name, own);
}

static void add(struct hook_inputs *inputs, struct hook_input input)
{
    for (size_t i = 0; i < inputs->count; i++)
        if (text_equal(inputs->items[i].name, input.name) &&
            inputs->items[i].is_for_push == input.is_for_push)
            return;
    if (inputs->count == INPUTS_MAX)
        return;
    input.hook = xstrdup(input.hook);
    input.name = xstrdup(input.name);
    inputs->items = xresize(inputs->items, inputs->count + 1, sizeof input);
    inputs->items[inputs->count++] = input;
}

static void add_input(struct hook_inputs *inputs, const char *hook, const char *name, bool is_file)
{
    add(inputs, (struct hook_input){(char *)hook, (char *)name, is_file, strstr(hook, "/pre-push") != NULL});
}

/* A quote or a brace may close between a variable and the rest. NULL if no path goes on here. To be freed. */
static char *read_path(const char *folder, const char *text)
{
    AUTO_BUF struct buf path = {0};
    for (size_t length; *(text += strspn(text, "\"}")) == '/'; text += length)
        buf_add(&path, text, length = strcspn(text, PATH_ENDS));
    return path.length ? path_clean(folder, path.data + strspn(path.data, "/")) : NULL;
}

static void add_files(const struct workspace *workspace, const char *hook, const char *script,
                      struct hook_inputs *inputs)
{
    AUTO_FREE char *settings = ecosystem_locate(workspace, "$XDG_CONFIG_HOME");
    const char *home = workspace->home;
    const char *starts[][2] = {{"~", home},
                               {"$HOME", home},
                               {"${HOME", home},
                               {home, home},
                               {"$XDG_CONFIG_HOME", settings},
                               {"${XDG_CONFIG_HOME", settings}};
    for (size_t i = 0; i < COUNT(starts); i++) {
        for (const char *at = script; starts[i][1] && (at = strstr(at, starts[i][0]));) {
            AUTO_FREE char *path = read_path(starts[i][1], at += strlen(starts[i][0]));
            if (path)
                add_input(inputs, hook, path, true);
        }
    }
}

/* That part can be a URL with a login. To be freed. */
static char *name_without_subsection(const char *name)
{
    const char *first = strchr(name, '.'), *last = strrchr(name, '.');
    return xformat("%.*s%s%s", (int)(first - name), name, first == last ? "" : ".*", last);
}

void hook_inputs_find(const struct workspace *workspace, const struct strv *hooks, const struct strv *scripts,
                      const struct git_config *left_out, struct buf *copied, struct hook_inputs *inputs)
{
    for (size_t i = 0; i < scripts->count; i++)
        add_files(workspace, hooks->items[i], scripts->items[i], inputs);
    for (size_t i = 0; i < left_out->count && i < SETTINGS_MAX; i++) {
        const struct git_setting *setting = &left_out->settings[i];
        for (size_t j = 0;
             j < scripts->count && strchr(setting->name, '.') && !git_setting_is_header(setting); j++) {
            if (!names_setting(workspace, scripts->items[j], setting->name))
                continue;
            if (may_copy(left_out, setting->name)) {
                git_config_write(copied, setting, NULL);
                break;
            }
            AUTO_FREE char *name = name_without_subsection(setting->name);
            add_input(inputs, hooks->items[j], name, false);
        }
    }
}

void hook_inputs_add_all(struct hook_inputs *inputs, const struct hook_inputs *more)
{
    for (size_t i = 0; i < more->count; i++)
        add(inputs, more->items[i]);
}

void hook_inputs_free(struct hook_inputs *inputs)
{
    for (size_t i = 0; i < inputs->count; i++) {
        free(inputs->items[i].hook);
        free(inputs->items[i].name);
    }
    free(inputs->items);
    *inputs = (struct hook_inputs){0};
}
