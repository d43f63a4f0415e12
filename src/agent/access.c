#include "agent/access.h"

#include <errno.h>
#include <string.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/process.h"
#include "base/text.h"
#include "helpers/login/protocol.h"
#include "model/broker_config.h"
#include "model/net_config.h"
#include "policy/settings.h"

#define STEP "reach the model"

struct url {
    bool is_cleartext, is_local;
    char *place; /* HOST:PORT */
    size_t host_length;
    char *path; /* without a final slash */
};

static void url_free(struct url *url)
{
    free(url->place);
    free(url->path);
}

static int read_url(const char *text, struct url *url, struct error *error)
{
    static const char *const loopback[] = {"localhost", "127.0.0.1", "\\[::1]", NULL};
    const char *rest = text_after(text, "https://") ?: text_after(text, "http://");
    if (!rest || strpbrk(rest, "@?#*{ "))
        return error_set(error, EINVAL, STEP, "its base URL is not http[s]://HOST[:PORT][/PATH]");
    AUTO_FREE char *host = xstrndup(rest, strcspn(rest, "/"));
    url->path = xstrdup(rest + strlen(host));
    while (text_ends_with(url->path, "/"))
        url->path[strlen(url->path) - 1] = '\0';
    char *port = text_ends_with(host, "]") ? NULL : strrchr(host, ':');
    if (port)
        *port++ = '\0';
    url->is_cleartext = text_after(text, "http://");
    url->is_local = text_matches_any(host, loopback);
    url->place = xformat("%s:%s", url->is_local ? "localhost" : host,
                         port                ? port
                         : url->is_cleartext ? "80"
                                             : "443");
    url->host_length = (size_t)(strrchr(url->place, ':') - url->place);
    struct address address;
    if (address_parse(host, &address) && !(url->is_local && url->is_cleartext)) {
        (void)error_set(error, EINVAL, STEP,
                        "its base URL has the address %s, and stile allows hosts by name", host);
        return error_remedy(
            error, "Write localhost, or give it a name in /etc/hosts and pass --allow-address %s", host);
    }
    return 0;
}

const json_t *access_provider(const json_t *profile, const json_t *found)
{
    return json_array_get(json_object_get(profile, "providers"),
                          (size_t)json_integer_value(json_object_get(found, "provider")));
}

const json_t *access_key(const json_t *profile, const json_t *found)
{
    const json_t *index = json_object_get(found, "key");
    return index ? json_array_get(json_object_get(access_provider(profile, found), "keys"),
                                  (size_t)json_integer_value(index))
                 : NULL;
}

/* What a file holds is fetched by a helper, which also refreshes a login. */
static int describe_source(const json_t *profile, const json_t *found, const char *program, json_t *entry,
                           struct error *error)
{
    const json_t *source = json_object_get(found, "source");
    if (member_text(source, "script"))
        return json_object_set_new(entry, "command",
                                   json_pack("[sss]", "sh", "-c", member_text(source, "script")));
    if (!member_text(source, "file"))
        return json_object_set(entry, "variable", json_object_get(source, "variable"));
    AUTO_FREE char *helper = NULL, *client = path_parent(program);
    AUTO_BUF struct buf order = {0};
    int r = program_find_helper(LOGIN_PROGRAM, &helper, error);
    if (r < 0)
        return r;
    json_add_compact(&order, source);
    json_object_set_new(entry, "command",
                        json_pack("[ooo]", json_text(helper), json_text(order.data), json_text(client)));
    json_object_set_new(entry, "cache_seconds", json_integer(LOGIN_CACHE_SECONDS));
    if (member_text(profile, "login"))
        json_object_set_new(entry, "advice",
                            json_sprintf("If the login has expired, %s", member_text(profile, "login")));
    return 0;
}

/* The profile's entry replaces the operator's for the same key and host, so it takes over their rules. */
static int add_operators_rules(const struct policy *policy, const struct url *url, json_t *entry,
                               struct error *error)
{
    AUTO_BROKER_CONFIG struct broker_config config = {0};
    AUTO_JSON json_t *document = json_pack("{sO*}", "secrets", policy->credentials.secrets);
    AUTO_FREE char *host = xstrndup(url->place, url->host_length);
    uint16_t port = (uint16_t)strtoul(url->place + url->host_length + 1, NULL, 10);
    int r = broker_config_read(document, &config, error);
    for (size_t i = 0; r == 0 && i < config.binding_count; i++) {
        const struct binding *own = &config.bindings[i];
        if (!text_equal(config.secrets[own->secret].name, member_text(entry, "name")) ||
            !binding_is_for(own, host, port))
            continue;
        STRV_FOREACH (rule, &own->allow)
            json_array_append_new(json_object_get(entry, "allow"), json_text(rule));
        if (own->deny.count)
            json_object_set_new(entry, "deny", json_texts(&own->deny));
    }
    return r;
}

/* `secret` is NULL for a model that needs no key. */
static int add_place(const json_t *secret, const char *text, const json_t *owner, struct policy *policy,
                     struct strv *hosts, struct error *error)
{
    AUTO(url_free) struct url url = {0};
    int r = read_url(text, &url, error);
    if (r < 0)
        return r;
    strv_format(hosts, "%.*s", text_ends_with(url.place, ":443") ? (int)url.host_length : INT16_MAX,
                url.place);
    if (!secret)
        return url.is_local
                   ? setting_apply(setting_find("host_port"), url.place + url.host_length + 1, policy, error)
                   : setting_apply(setting_find("allow_host"), url.place, policy, error);
    AUTO_JSON json_t *entry = json_deep_copy(secret);
    json_t *rules = json_array();
    MEMBER_FOREACH(rule, owner, "allow")
    {
        const char *whole = json_string_value(rule), *path = strchrnul(whole, '/');
        json_array_append_new(rules, json_sprintf("%.*s%s%s", (int)(path - whole), whole, url.path, path));
    }
    json_object_update_new(entry, json_pack("{so so sb}", "host", json_text(url.place), "allow", rules,
                                            "cleartext", url.is_cleartext));
    int added = add_operators_rules(policy, &url, entry, error);
    return added < 0 ? added : setting_add_secret(entry, policy, error);
}

static int add_provider(const json_t *profile, const json_t *found, const char *program,
                        struct policy *policy, struct strv *hosts, struct error *error)
{
    const json_t *provider = access_provider(profile, found), *key = access_key(profile, found);
    const char *own = member_text(found, "url");
    AUTO_JSON json_t *secret =
        key ? json_pack("{sO ss ss}", "name", json_object_get(found, "name"), "header",
                        member_text(key, "header") ?: "Authorization", "preset", "none")
            : NULL;
    int r = secret ? describe_source(profile, found, program, secret, error) : 0;
    if (r == 0 && (own || !json_object_get(key, "also")))
        r = add_place(secret, own ? own : member_text(provider, "url"), provider, policy, hosts, error);
    MEMBER_FOREACH(place, key, "also")
    r = r < 0 ? r : add_place(secret, member_text(place, "url"), place, policy, hosts, error);
    return r;
}

int access_add(const json_t *profile, const json_t *survey, const char *program, struct policy *policy,
               struct strv *hosts, struct error *error)
{
    int r = 0;
    MEMBER_FOREACH(found, survey, "providers")
    r = r < 0 ? r : add_provider(profile, found, program, policy, hosts, error);
    /* With a network of the operator's own, the model may be there. */
    if (r < 0 || hosts->count || !json_object_get(profile, "providers") || policy_has_network(policy))
        return r;
    (void)error_set(error, ENOKEY, STEP, "no key or login for %s was found", member_text(profile, "name"));
    return error_remedy(error, "First %s",
                        member_text(profile, "login") ?: "set the variable that its profile names");
}
