/* A package manager's settings, in each syntax. */
#include "fuzz.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "view/git_hooks.h"
#include "view/git_rewrites.h"
#include "view/named_paths.h"
#include "view/settings_filter.h"

/* As both a hook and the settings, so that it names each of them. */
static void read_as_hook(char *text)
{
    AUTO_GIT_CONFIG struct git_config settings = {0};
    AUTO_BUF struct buf copied = {0};
    AUTO(hook_inputs_free) struct hook_inputs inputs = {0};
    git_config_parse(text, strlen(text), &settings);
    hook_inputs_find(&(struct workspace){.home = "/home/me"}, &(struct strv){(char *[]){"/pre-commit"}, 1},
                     &(struct strv){&text, 1}, &settings, &copied, &inputs);
    if (text_has_login(buf_text(&copied)))
        abort();
    for (size_t i = 0; i < inputs.count; i++)
        if (inputs.items[i].is_file ? inputs.items[i].name[0] != '/' : text_has_login(inputs.items[i].name))
            abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *text = xstrndup(size ? (const char *)data : "", size);
    AUTO_NET_CONFIG struct net_config reach = {0};
    if (net_config_allow_host(&reach, "corp.test", &(struct error){0}) < 0)
        abort();
    for (enum settings_syntax syntax = SYNTAX_PLAIN; syntax <= SYNTAX_XML; syntax++) {
        AUTO(settings_list_free) struct settings_list list = {0};
        struct logins logins = {&reach, &(struct broker_config){0}, &(struct strv){0}};
        AUTO_FREE char *all = settings_filter(
            text, &(struct settings_reading){syntax, (const char *const[]){"*", NULL}, &logins, &list});
        AUTO_FREE char *none = settings_filter(
            text, &(struct settings_reading){syntax, (const char *const[]){NULL}, NULL, &list});
        AUTO_FREE char *filled = logins_fill(&logins, all, &(struct strv){0});
        AUTO_JSON json_t *document = json_pack("{so*}", "secrets", logins.secrets);
        AUTO_BROKER_CONFIG struct broker_config config = {0};
        /* A login that the broker refused would keep stile from starting. */
        if (none[0] || (all[0] && syntax > SYNTAX_NPM && !strpbrk(text, "=:<")) ||
            broker_config_read(document, &config, &(struct error){0}) < 0)
            abort();
        logins_forget(&logins);
    }
    AUTO_FREE char *written = xformat("url.%s.insteadof", text);
    AUTO_FREE char *rule = git_rewrite_name(&(struct git_setting){written, text + strlen(text) / 2}, NULL);
    if (rule && (strchr(rule, '\n') || (text_after(rule, "url.https://") && strchr(rule, '@'))))
        abort();
    read_as_hook(text);
    AUTO(named_paths_free) struct named_paths paths = {0};
    named_paths_find(text, "/home/me", &paths);
    strv_add_all(&paths.inputs, &paths.packages);
    STRV_FOREACH (path, &paths.inputs)
        if (path[0] != '/' || strstr(path, "/../") || paths.inputs.count > NAMED_PATHS_MAX)
            abort();
    return 0;
}
