#include "model/broker_config.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "model/presets.h"
#include "model/token.h"

#define STEP "read secret"
#define UPPER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define ALPHANUMERIC UPPER LOWER "0123456789"
#define WORD_MAX 128
#define RULE_MAX 512
#define FILE_LIFETIME (5 * SECOND)
#define COMMAND_LIFETIME (300 * SECOND)
#define LIFETIME_SECONDS_MAX 86400

/* One entry, as it was written. */
struct entry {
    const char *name, *host, *variable, *file, *header, *preset, *user, *advice;
    json_t *command, *allow, *deny;
    json_int_t cache_seconds;
    int other_credentials, other_requests, cleartext;
};

static bool is_word(const char *text, const char *letters)
{
    return text[0] && strlen(text) <= WORD_MAX && !text[strspn(text, letters)];
}

static bool is_variable(const char *text)
{
    return is_word(text, ALPHANUMERIC "_") && !isdigit((unsigned char)text[0]);
}

static int read_place(const char *text, uint16_t usual, struct host_name *host, uint16_t *port,
                      struct error *error)
{
    AUTO_NET_CONFIG struct net_config scratch = {0};
    if (strchr(text, '*'))
        return error_set(error, EINVAL, STEP, "a credential is bound to one exact host, not to a wildcard");
    int r = net_config_allow_host(&scratch, text, error);
    if (r < 0)
        return error_remedy(error, "Write HOST or HOST:PORT, with the host's name and no scheme or path");
    *host = scratch.hosts[0].name;
    *port = scratch.hosts[0].port ? scratch.hosts[0].port : usual;
    return 0;
}

static int read_texts(const json_t *list, const char *key, struct strv *into, struct error *error)
{
    bool right = !list || json_is_array(list);
    for (size_t i = 0; right && i < json_array_size(list); i++)
        if ((right = json_is_string(json_array_get(list, i))))
            strv_add(into, json_string_value(json_array_get(list, i)));
    return right ? 0 : error_set(error, EINVAL, STEP, "%s: must be a list of strings", key);
}

static bool is_rule(const char *text, bool allows)
{
    static const char *const methods[] = {
        "[*]",       "GET",   "HEAD", "POST", "PUT",  "PATCH",  "DELETE", "OPTIONS", "QUERY", "PROPFIND",
        "PROPPATCH", "MKCOL", "COPY", "MOVE", "LOCK", "UNLOCK", "REPORT", "SEARCH",  "PURGE", NULL};
    AUTO_STRV struct strv words = {0};
    strv_split(&words, text, ' ');
    AUTO_FREE char *tidy = strv_join(&words, " ");
    if (strlen(text) > RULE_MAX || words.count < 2 || !text_equal(tidy, text) || words.items[1][0] != '/' ||
        strpbrk(text, "?#"))
        return false;
    if (text_equal(words.items[0], "GRAPHQL"))
        return allows;
    return words.count == 2 && text_matches_any(words.items[0], methods);
}

static int read_rules(const json_t *list, bool allows, struct strv *into, struct error *error)
{
    const char *key = allows ? "allow" : "deny";
    int r = read_texts(list, key, into, error);
    if (r == 0 && allows && list && !json_array_size(list))
        return error_set(error, EINVAL, STEP,
                         "allow: an empty list is ambiguous; leave it out, or the secret");
    STRV_FOREACH (rule, into)
        if (r == 0 && !is_rule(rule, allows)) {
            AUTO_FREE char *shown = text_visible(rule);
            r = error_set(error, EINVAL, STEP,
                          "%s: \"%.200s\" is not a rule: a known method or *, and a path without a query, as "
                          "in \"GET /v1/**\"",
                          key, shown);
        }
    return r;
}

static void add_list(struct strv *into, const char *const *list)
{
    for (; list && *list; list++)
        strv_add(into, *list);
}

static const struct preset *find_preset(const char *name, const char *host)
{
    const struct preset *preset = presets;
    for (; preset->name; preset++)
        if (name ? text_equal(preset->name, name) : text_matches_any(host, preset->hosts))
            return preset;
    return name ? NULL : find_preset("none", host);
}

static int fill_binding(const struct entry *entry, struct binding *binding, struct error *error)
{
    static const char *const unfit[] = {"host",    "connection", "content-*",       "transfer-encoding",
                                        "upgrade", "expect",     "accept-encoding", NULL};
    const char *local = text_after(entry->host, LOOPBACK_NAME ":");
    AUTO_FREE char *place = xformat("%s%s", local ? "loopback:" : "", local ? local : entry->host);
    int r =
        read_place(place, entry->cleartext ? PORT_HTTP : PORT_HTTPS, &binding->host, &binding->port, error);
    if (r < 0)
        return r;
    if (local)
        binding->host = (struct host_name){LOOPBACK_NAME};
    const struct preset *preset = find_preset(entry->preset, binding->host.text);
    if (!preset)
        return error_set(error, EINVAL, STEP, "preset: must be github, gitlab, anthropic, google or none");
    AUTO_FREE char *lower = xstrdup(entry->header ? entry->header : "authorization");
    text_make_lower(lower);
    if (!is_word(lower, ALPHANUMERIC "-_") || text_matches_any(lower, unfit))
        return error_set(error, EINVAL, STEP, "header: is not the name of a header that can carry a secret");
    if (entry->user && !is_word(entry->user, ALPHANUMERIC "-_.@+"))
        return error_set(error, EINVAL, STEP, "user: may hold letters, digits and -_.@+");
    if (entry->header)
        strv_add(&binding->headers, entry->header);
    else
        add_list(&binding->headers, preset->headers);
    binding->preset = preset->allow ? preset->name : NULL;
    binding->user = xstrdup(entry->user ? entry->user : preset->user ? preset->user : "x-access-token");
    binding->other_credentials = entry->other_credentials || entry->other_requests;
    binding->other_requests = entry->other_requests;
    binding->is_cleartext = entry->cleartext;
    add_list(&binding->allow, preset->allow);
    add_list(&binding->deny, preset->deny);
    r = read_rules(entry->allow, true, &binding->allow, error);
    return r < 0 ? r : read_rules(entry->deny, false, &binding->deny, error);
}

static int fill_secret(const struct entry *entry, struct secret *secret, struct error *error)
{
    const char *variable = entry->variable ? entry->variable : entry->name;
    /* The text is not shown: after `--secret $NAME@HOST` it is the secret. */
    if (!is_variable(entry->name) || !is_variable(variable) ||
        (token_prefix(variable, strlen(variable)) && strpbrk(variable, LOWER))) {
        (void)error_set(error, EINVAL, STEP,
                        "a secret goes by a variable's name, of letters, digits and _, never by its value");
        return error_remedy(error, "Write NAME@HOST, without a $");
    }
    if ((entry->variable != NULL) + (entry->file != NULL) + (entry->command != NULL) > 1)
        return error_set(error, EINVAL, STEP, "give only one of variable, file and command");
    if (entry->cache_seconds < -1 || entry->cache_seconds > LIFETIME_SECONDS_MAX)
        return error_set(error, EINVAL, STEP, "cache_seconds: must be from 0 to %d", LIFETIME_SECONDS_MAX);
    secret->name = xstrdup(entry->name);
    secret->advice = entry->advice ? text_visible(entry->advice) : NULL;
    secret->kind = entry->command    ? SOURCE_COMMAND
                   : entry->file     ? SOURCE_FILE
                   : entry->variable ? SOURCE_VARIABLE
                                     : SOURCE_DEFAULT;
    secret->lifetime = entry->cache_seconds >= 0 ? entry->cache_seconds * SECOND
                       : entry->command          ? COMMAND_LIFETIME
                                                 : FILE_LIFETIME;
    if (!entry->command)
        strv_add(&secret->source, entry->file       ? entry->file
                                  : entry->variable ? entry->variable
                                                    : entry->name);
    int r = read_texts(entry->command, "command", &secret->source, error);
    if (r == 0 && (!secret->source.count || !secret->source.items[0][0]))
        return error_set(error, EINVAL, STEP, "the source of %s is empty", entry->name);
    return r;
}

static void secret_free(struct secret *secret)
{
    free(secret->name);
    free(secret->advice);
    strv_free(&secret->source);
}

static void binding_free(struct binding *binding)
{
    strv_free(&binding->headers);
    strv_free(&binding->allow);
    strv_free(&binding->deny);
    free(binding->user);
}

/* Returns its index. What `secret` is left with is the caller's to free. */
static int keep_secret(struct broker_config *config, struct secret *secret, struct error *error)
{
    size_t at = 0;
    while (at < config->secret_count && !text_equal(config->secrets[at].name, secret->name))
        at++;
    if (at == SECRETS_MAX)
        return error_set(error, E2BIG, STEP, "there are more than %d secrets", SECRETS_MAX);
    if (at == config->secret_count) {
        config->secrets = xresize(config->secrets, ++config->secret_count, sizeof *secret);
        config->secrets[at] = (struct secret){0};
    }
    struct secret earlier = config->secrets[at];
    if (earlier.kind != SOURCE_DEFAULT && secret->kind == SOURCE_DEFAULT)
        return (int)at;
    AUTO_FREE char *one = strv_join(&earlier.source, "\n"), *other = strv_join(&secret->source, "\n");
    if (earlier.kind != SOURCE_DEFAULT && (earlier.kind != secret->kind || !text_equal(one, other)))
        return error_set(error, EINVAL, STEP, "%s is given two different sources", secret->name);
    config->secrets[at] = *secret;
    *secret = earlier;
    return (int)at;
}

/* A later entry for the same secret and host replaces the earlier one. The short form never does: it has no
 * rules, and would undo those of a policy file. */
static int keep_binding(struct broker_config *config, struct binding *binding, bool is_short,
                        struct error *error)
{
    size_t at = 0;
    while (at < config->binding_count &&
           (config->bindings[at].secret != binding->secret ||
            !binding_is_for(&config->bindings[at], binding->host.text, binding->port)))
        at++;
    if (at < config->binding_count && is_short)
        return 0;
    if (at == BINDINGS_MAX)
        return error_set(error, E2BIG, STEP, "there are more than %d entries", BINDINGS_MAX);
    struct binding earlier = at < config->binding_count ? config->bindings[at] : (struct binding){0};
    if (at == config->binding_count)
        config->bindings = xresize(config->bindings, ++config->binding_count, sizeof *binding);
    config->bindings[at] = *binding;
    *binding = earlier;
    return 0;
}

int broker_config_add_secret(struct broker_config *config, const json_t *given, struct error *error)
{
    struct entry entry = {.cache_seconds = -1};
    const char *text = json_string_value(given), *at = text ? strchr(text, '@') : NULL;
    AUTO_FREE char *name = at ? xstrndup(text, (size_t)(at - text)) : NULL;
    json_error_t problem;
    if (text && !at)
        return error_set(error, EINVAL, STEP, "write NAME@HOST[:PORT], where $NAME holds the secret");
    if (text) {
        entry.name = name;
        entry.host = at + 1;
    } else if (json_unpack_ex((json_t *)given, &problem, JSON_STRICT,
                              "{ss ss s?s s?s s?o s?I s?s s?s s?s s?o s?o s?b s?b s?b s?s}", "name",
                              &entry.name, "host", &entry.host, "variable", &entry.variable, "file",
                              &entry.file, "command", &entry.command, "cache_seconds", &entry.cache_seconds,
                              "header", &entry.header, "preset", &entry.preset, "user", &entry.user, "allow",
                              &entry.allow, "deny", &entry.deny, "other_credentials",
                              &entry.other_credentials, "other_requests", &entry.other_requests, "cleartext",
                              &entry.cleartext, "advice", &entry.advice) < 0) {
        bool is_extra =
            json_error_code(&problem) == json_error_end_of_input_expected && strrchr(problem.text, ':');
        AUTO_FREE char *shown = text_visible(is_extra ? strrchr(problem.text, ':') : problem.text);
        (void)error_set(error, EINVAL, STEP, "%s%s", is_extra ? "unknown key" : "", shown);
        return error_remedy(error, "`stile schema` lists the keys of a secret");
    }
    AUTO(secret_free) struct secret secret = {0};
    AUTO(binding_free) struct binding binding = {0};
    int r;
    if ((r = fill_secret(&entry, &secret, error)) < 0 || (r = fill_binding(&entry, &binding, error)) < 0 ||
        (r = keep_secret(config, &secret, error)) < 0)
        return r;
    binding.secret = (size_t)r;
    return keep_binding(config, &binding, text != NULL, error);
}

int broker_config_add_ssh(struct broker_config *config, const char *text, struct error *error)
{
    const char *at = strrchr(text, '@');
    AUTO_FREE char *user = at ? xstrndup(text, (size_t)(at - text)) : NULL;
    struct ssh_target target = {0};
    if (user && !is_word(user, ALPHANUMERIC "-_.@+"))
        return error_set(error, EINVAL, STEP, "the user's name may hold letters, digits and -_.@+");
    if (config->target_count == BINDINGS_MAX)
        return error_set(error, E2BIG, STEP, "there are more than %d hosts", BINDINGS_MAX);
    int r = read_place(at ? at + 1 : text, PORT_SSH, &target.host, &target.port, error);
    if (r < 0)
        return r;
    target.user = TAKE(user);
    config->targets = xresize(config->targets, config->target_count + 1, sizeof target);
    config->targets[config->target_count++] = target;
    return 0;
}

int broker_config_check_ref(const char *glob, struct error *error)
{
    AUTO_FREE char *shown = text_visible(glob);
    if (text_after(glob, "refs/") && text_equal(shown, glob))
        return 0;
    (void)error_set(error, EINVAL, STEP, "\"%.200s\" is not the full name of a ref", shown);
    return error_remedy(error, "Write it as in refs/heads/agent/*, and quote it");
}

int broker_config_read(const json_t *document, struct broker_config *config, struct error *error)
{
    const json_t *secrets = json_object_get(document, "secrets");
    AUTO_STRV struct strv targets = {0};
    int r;
    if ((r = read_texts(json_object_get(document, "allow_push"), "allow_push", &config->push, error)) < 0 ||
        (r = read_texts(json_object_get(document, "allow_push_delete"), "allow_push_delete",
                        &config->push_delete, error)) < 0 ||
        (r = read_texts(json_object_get(document, "ssh"), "ssh", &targets, error)) < 0)
        return r;
    for (size_t i = 0; r == 0 && i < json_array_size(secrets); i++)
        r = broker_config_add_secret(config, json_array_get(secrets, i), error);
    for (size_t i = 0; r == 0 && i < targets.count; i++)
        r = broker_config_add_ssh(config, targets.items[i], error);
    return r;
}

void broker_config_free(struct broker_config *config)
{
    for (size_t i = 0; i < config->secret_count; i++)
        secret_free(&config->secrets[i]);
    for (size_t i = 0; i < config->binding_count; i++)
        binding_free(&config->bindings[i]);
    for (size_t i = 0; i < config->target_count; i++)
        free(config->targets[i].user);
    free(config->secrets);
    free(config->bindings);
    free(config->targets);
    strv_free(&config->push);
    strv_free(&config->push_delete);
    *config = (struct broker_config){0};
}

bool binding_is_for(const struct binding *binding, const char *host, uint16_t port)
{
    return binding->port == port && text_equal(binding->host.text, host);
}

int broker_config_find(const struct broker_config *config, const char *host, uint16_t port)
{
    for (size_t i = 0; i < config->binding_count; i++)
        if (binding_is_for(&config->bindings[i], host, port))
            return (int)i;
    return -1;
}

char *binding_authority(const struct binding *binding)
{
    return binding->port == PORT_HTTPS ? xstrdup(binding->host.text)
                                       : xformat("%s:%u", binding->host.text, binding->port);
}
