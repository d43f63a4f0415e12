#include "net/broker/confined/judge.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "net/broker/confined/rules.h"

/* With these, a server would act on another method, path or host than the one that was judged. */
static const char *const overrides[] = {"X-HTTP-Method-Override", "X-HTTP-Method",  "X-Method-Override",
                                        "X-Original-Method",      "X-Original-URL", "X-Rewrite-URL",
                                        "X-Forwarded-Host"};

static bool names_site(const struct binding *site, const char *value)
{
    const char *address = text_after(value, "127.0.0.1") ?: text_after(value, "[::1]");
    AUTO_FREE char *named = address ? xformat(LOOPBACK_NAME "%s", address) : NULL;
    value = named ? named : value;
    const char *colon = strchr(value, ':');
    struct host_name name;
    AUTO_FREE char *port = xformat(":%u", site->port);
    return host_name_parse(value, colon ? (size_t)(colon - value) : strlen(value), &name) &&
           text_equal(name.text, site->host.text) && (!colon || text_equal(colon, port));
}

/* A proxy drops the fields that Connection names, and could so be made to lose a body's length. */
static bool has_plain_connection(const struct head *head)
{
    for (const struct field *field = head->fields; field < head->fields + head->count; field++)
        if (!field_is(field, "Keep-Alive") && !field_is(field, "Upgrade") && !field_is(field, "TE") &&
            head_lists(head, "Connection", field->name))
            return false;
    return true;
}

static bool overrides_in_query(const char *target)
{
    const char *query = strchrnul(target, '?');
    AUTO_FREE char *plain = percent_decode(query, strlen(query), false);
    for (const char *at = plain; (at = strpbrk(at, "?&;")); at++)
        if (strncasecmp(at + 1, "_method=", strlen("_method=")) == 0)
            return true;
    return false;
}

static char *check_form(const struct binding *site, const struct head *head, struct judgement *judgement)
{
    size_t hosts, upgrades;
    const char *host = head_find(head, "Host", &hosts), *upgrade = head_find(head, "Upgrade", &upgrades);
    if (!strcasecmp(head->method, "TRACE") || !strcasecmp(head->method, "TRACK") ||
        !strcasecmp(head->method, "CONNECT"))
        return xstrdup("that method is never sent to a host that has a secret");
    if (head->target[0] != '/' || strchr(head->target, '#'))
        return xstrdup("its target is not a plain path");
    if (hosts != 1 || !names_site(site, host))
        return xstrdup("its Host is not this host");
    for (size_t i = 0; i < COUNT(overrides); i++)
        if (head_find(head, overrides[i], NULL))
            return xformat("%s could take it past the rules", overrides[i]);
    if (overrides_in_query(head->target))
        return xstrdup("_method in its query could take it past the rules");
    judgement->is_websocket =
        upgrades == 1 && !strcasecmp(upgrade, "websocket") && text_equal(head->method, "GET");
    if (upgrades && !judgement->is_websocket)
        return xstrdup("it asks for an upgrade, and only one to a WebSocket is passed");
    return has_plain_connection(head) ? NULL : xstrdup("its Connection names another of its headers");
}

static bool carries(const struct binding *binding, const struct field *field)
{
    STRV_FOREACH (name, &binding->headers)
        if (field_is(field, name))
            return true;
    return false;
}

static char *explain_stray(const struct vault *vault, const struct binding *site, size_t secret)
{
    const struct broker_config *config = &vault->config;
    const char *name = config->secrets[secret].name;
    for (const struct binding *one = config->bindings; one < config->bindings + config->binding_count; one++)
        if (one->secret == secret && binding_is_for(one, site->host.text, site->port))
            return xformat(
                "the placeholder of %s is swapped only where it is the whole credential in the %s header. "
                "The secret's `header`, in the policy key `secrets`, names another",
                name, one->headers.items[0]);
    AUTO_FREE char *authority = binding_authority(site);
    return xformat(
        "it has the placeholder of %s, which is not bound to this host. --secret %s@%s would bind it", name,
        name, authority);
}

static char *check_field(const struct vault *vault, const struct binding *site, const struct field *field,
                         struct judgement *judgement)
{
    const struct broker_config *config = &vault->config;
    bool is_credential = field_is(field, "Authorization"), others_pass = false;
    for (const struct binding *one = config->bindings; one < config->bindings + config->binding_count;
         one++) {
        if (!binding_is_for(one, site->host.text, site->port))
            continue;
        others_pass |= one->other_credentials;
        is_credential |= carries(one, field);
        if (!carries(one, field) || !vault_swap(&vault->secrets[one->secret], field->value, NULL))
            continue;
        if (judgement->carrier)
            return xstrdup("it has a placeholder in two headers, and only one is swapped");
        judgement->binding = one;
        judgement->carrier = field;
        return NULL;
    }
    if (!is_credential || !field->value[0])
        return NULL;
    int stray = vault_find_placeholder(vault, field->value);
    if (stray >= 0)
        return explain_stray(vault, site, (size_t)stray);
    return others_pass
               ? NULL
               : xformat("its %s is not $%s, and another account's credential could receive your files. The "
                         "secret's `other_credentials`, in the policy key `secrets`, would allow it",
                         field->name, config->secrets[site->secret].name);
}

/* Beside one that is swapped, a placeholder is only text. Alone, it was meant as the credential. */
static char *check_credentials(const struct vault *vault, const struct binding *site, const struct head *head,
                               struct judgement *judgement)
{
    char *refusal = NULL;
    for (size_t i = 0; !refusal && i < head->count; i++)
        refusal = check_field(vault, site, &head->fields[i], judgement);
    if (refusal || judgement->carrier)
        return refusal;
    int stray = vault_find_placeholder(vault, head->target);
    if (stray >= 0)
        return xformat("it has the placeholder of %s in its URL, and stile never swaps one in a path or a "
                       "query. Send it in a header",
                       vault->config.secrets[stray].name);
    for (size_t i = 0; stray < 0 && i < head->count; i++)
        stray = vault_find_placeholder(vault, head->fields[i].value);
    return stray < 0 ? NULL : explain_stray(vault, site, (size_t)stray);
}

/* A request without a placeholder may hold a cookie that one with it earned, so it too must meet the rules.
 */
static char *check_rules(const struct broker_config *config, const struct binding *site,
                         const struct head *head, struct judgement *judgement)
{
    if (judgement->carrier)
        return rules_refusal(judgement->binding, head->method, head->target, &judgement->graphql);
    char *refusal = NULL;
    for (const struct binding *one = config->bindings; one < config->bindings + config->binding_count;
         one++) {
        if (!binding_is_for(one, site->host.text, site->port))
            continue;
        free(refusal);
        judgement->binding = one;
        if (!(refusal = rules_refusal(one, head->method, head->target, &judgement->graphql)))
            break;
    }
    return refusal;
}

static bool passes_others(const struct broker_config *config, const struct binding *site)
{
    for (const struct binding *one = config->bindings; one < config->bindings + config->binding_count; one++)
        if (binding_is_for(one, site->host.text, site->port) && !one->other_requests)
            return false;
    return true;
}

/* However a server might spell it. */
static bool is_push(const struct head *head)
{
    if (text_equal(head->method, "GET") || text_equal(head->method, "HEAD"))
        return false;
    AUTO_FREE char *once = percent_decode(head->target, strlen(head->target), false);
    AUTO_FREE char *twice = percent_decode(once, strlen(once), false);
    for (const struct field *field = head->fields; field < head->fields + head->count; field++)
        if (field_is(field, "Content-Type") && strcasestr(field->value, "receive-pack"))
            return true;
    return strcasestr(twice, "git-receive-pack");
}

static char *check_readable(const struct head *head, const struct judgement *judgement)
{
    size_t types;
    const char *type = head_find(head, "Content-Type", &types);
    if ((judgement->is_push || judgement->graphql) && head_find(head, "Content-Encoding", NULL))
        return xstrdup("its body must be checked, and is compressed");
    if (judgement->graphql && (strchr(head->target, '?') || types != 1 || judgement->is_push ||
                               (strcasecmp(type, "application/json") != 0 &&
                                strcasecmp(type, "application/json; charset=utf-8") != 0 &&
                                strcasecmp(type, "application/json;charset=utf-8") != 0)))
        return xstrdup("a GraphQL request must be application/json in UTF-8, with no query in its URL");
    return NULL;
}

char *judge_request(const struct vault *vault, const struct binding *site, const struct head *head,
                    struct judgement *judgement)
{
    char *refusal;
    *judgement = (struct judgement){site, .is_push = is_push(head)};
    if ((refusal = check_form(site, head, judgement)) ||
        (refusal = check_credentials(vault, site, head, judgement)))
        return refusal;
    if (!judgement->carrier && passes_others(&vault->config, site)) {
        judgement->is_push = false;
        return NULL;
    }
    return check_rules(&vault->config, site, head, judgement) ?: check_readable(head, judgement);
}
