#include "policy/load.h"

#include <errno.h>
#include <string.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "policy/rules.h"
#include "policy/settings.h"

#define STEP "read policy"

struct loading {
    struct policy *policy;
    bool tighten_only;
};

void policy_init(struct policy *policy, const char *workspace, const char *home)
{
    *policy = (struct policy){
        .workspace = xstrdup(workspace),
        .home = xstrdup(home),
        .limits = {LIMIT_DEFAULT, LIMIT_DEFAULT, LIMIT_DEFAULT, LIMIT_DEFAULT, LIMIT_DEFAULT, LIMIT_DEFAULT,
                   LIMIT_DEFAULT},
        .checkpoint_budget = LIMIT_DEFAULT,
        .audit_budget = LIMIT_DEFAULT,
        .home_budget = LIMIT_DEFAULT,
    };
}

void policy_drop_network(struct policy *policy)
{
    struct strv *lists[] = {&policy->network.hosts, &policy->network.publish, &policy->network.host_ports,
                            &policy->credentials.ssh};
    for (size_t i = 0; i < COUNT(lists); i++)
        strv_free(lists[i]);
    policy->network.open = false;
}

void policy_drop_secrets(struct policy *policy)
{
    json_decref(TAKE(policy->credentials.secrets));
    strv_free(&policy->credentials.push);
    strv_free(&policy->credentials.push_delete);
}

void policy_free(struct policy *policy)
{
    struct network_policy *network = &policy->network;
    struct credential_policy *credentials = &policy->credentials;
    struct search_policy *search = &policy->search;
    struct strv *lists[] = {
        &policy->add_dirs,         &policy->read,     &policy->hide,         &policy->writable,
        &policy->protect,          &policy->env,      &policy->files,        &network->hosts,
        &network->addresses,       &network->publish, &network->host_ports,  &credentials->push,
        &credentials->push_delete, &credentials->ssh, &credentials->ssh_keys};
    char *texts[] = {policy->workspace, policy->home,     network->proxy,       search->provider,
                     search->url,       search->key_file, search->key_variable, policy->mount_at};
    for (size_t i = 0; i < COUNT(lists); i++)
        strv_free(lists[i]);
    for (size_t i = 0; i < COUNT(texts); i++)
        free(texts[i]);
    json_decref(credentials->secrets);
    rules_free(policy->rules);
    *policy = (struct policy){0};
}

static int apply_value(const struct setting *setting, const json_t *value, struct policy *policy,
                       struct error *error)
{
    bool numeric = setting->type == SETTING_NUMBER || setting->type == SETTING_PORTS;
    if (setting->type == SETTING_SWITCH) {
        if (!json_is_boolean(value))
            return error_set(error, EINVAL, STEP, "must be true or false");
        return setting_apply(setting, json_is_true(value) ? "true" : "false", policy, error);
    }
    if (numeric && json_is_integer(value)) {
        AUTO_FREE char *number = xformat("%lld", json_integer_value(value));
        return setting_apply(setting, number, policy, error);
    }
    if (setting->type == SETTING_SECRETS)
        return setting_add_secret(value, policy, error);
    if (!json_is_string(value))
        return error_set(error, EINVAL, STEP, "must be %sa string", numeric ? "a whole number or " : "");
    return setting_apply(setting, json_string_value(value), policy, error);
}

/* Prefixes the error's cause with where in the file it was found, and keeps the remedy. */
static int locate(struct error *error, const char *place)
{
    struct error inner = *error;
    (void)error_set(error, inner.code, STEP, "%s: %s", place, inner.cause);
    return error_remedy(error, "%s", inner.remedy);
}

static int apply_setting(const struct setting *setting, const json_t *value, struct policy *policy,
                         struct error *error)
{
    if (setting->type != SETTING_MANY && setting->type != SETTING_PORTS && setting->type != SETTING_SECRETS)
        return apply_value(setting, value, policy, error) < 0 ? locate(error, setting->key) : 0;
    if (!json_is_array(value))
        return error_set(error, EINVAL, STEP, "%s: must be a list", setting->key);
    if (!json_array_size(value) && text_equal(setting->key, "writable"))
        return error_set(error, EINVAL, STEP,
                         "writable: an empty list is ambiguous; leave it out, or set the mode to safe");
    for (size_t i = 0; i < json_array_size(value); i++) {
        AUTO_FREE char *place = xformat("%s[%zu]", setting->key, i);
        if (apply_value(setting, json_array_get(value, i), policy, error) < 0)
            return locate(error, place);
    }
    return 0;
}

/* Keeps what both lists allow. An empty list of the operator's allows the workspace. */
static int narrow_writable(struct policy *policy, const struct strv *asked, struct error *error)
{
    struct strv both = {0};
    if (!policy->writable.count)
        strv_add(&policy->writable, policy->workspace);
    STRV_FOREACH (path, asked)
        if (path_within(path, &policy->writable))
            strv_add_once(&both, path);
    STRV_FOREACH (path, &policy->writable)
        if (path_within(path, asked))
            strv_add_once(&both, path);
    strv_free(&policy->writable);
    policy->writable = both;
    return both.count
               ? 0
               : error_set(error, EINVAL, STEP, "writable: names nothing that the operator lets be written");
}

static int apply_ceiling(const struct setting *setting, const json_t *value, struct policy *policy,
                         struct error *error)
{
    struct policy asked;
    policy_init(&asked, policy->workspace, policy->home);
    int r = apply_setting(setting, value, &asked, error);
    if (r == 0 && setting->type == SETTING_NUMBER) {
        uint64_t *limit = (uint64_t *)((char *)policy + setting->offset);
        uint64_t wanted = *(uint64_t *)((char *)&asked + setting->offset);
        *limit = wanted < *limit ? wanted : *limit;
    } else if (r == 0 && setting->type == SETTING_MANY) {
        r = narrow_writable(policy, &asked.writable, error);
    } else if (r == 0 && asked.mode < policy->mode) {
        policy->mode = asked.mode;
        policy->mode_lowered = true;
    }
    policy_free(&asked);
    return r;
}

static int apply_key(const struct loading *loading, const char *key, const json_t *value, struct error *error)
{
    const struct setting *setting = setting_find(key);
    if (!setting) {
        (void)error_set(error, EINVAL, STEP, "unknown key \"%s\"", key);
        return error_remedy(error, "`stile schema` lists the keys");
    }
    if (setting->type == SETTING_RULES)
        return rules_load(value, loading->tighten_only, &loading->policy->rules, error);
    if (!loading->tighten_only || setting->tightening == TIGHTEN_ADD ||
        (setting->tightening == TIGHTEN_ENABLE && !json_is_false(value)))
        return apply_setting(setting, value, loading->policy, error);
    if (setting->tightening == TIGHTEN_CEILING)
        return apply_ceiling(setting, value, loading->policy, error);
    (void)error_set(error, EPERM, STEP, "%s: a workspace's own policy can only tighten", key);
    return error_remedy(error, "Set it with a flag, or in a file given to --policy");
}

static int apply_group(const struct loading *loading, const char *group, json_t *object, struct error *error)
{
    const char *key;
    json_t *value;
    if (!json_is_object(object))
        return error_set(error, EINVAL, STEP, "%s: must be an object", group);
    json_object_foreach (object, key, value) {
        AUTO_FREE char *full = xformat("%s.%s", group, key);
        int r = apply_key(loading, full, value, error);
        if (r < 0)
            return r;
    }
    return 0;
}

static int apply_document(const struct loading *loading, json_t *document, struct error *error)
{
    const char *key;
    json_t *value;
    if (!json_is_object(document))
        return error_set(error, EINVAL, STEP, "must be an object, such as {\"version\": %d}", POLICY_VERSION);
    const json_t *version = json_object_get(document, "version");
    if (json_integer_value(version) > POLICY_VERSION)
        return error_set(error, ENOTSUP, STEP, "version: %lld is newer than this stile, which reads %d",
                         json_integer_value(version), POLICY_VERSION);
    json_object_foreach (document, key, value) {
        int r = 0;
        if (strchr(key, '.'))
            r = error_set(error, EINVAL, STEP, "unknown key \"%s\"", key);
        else if (text_equal(key, "search"))
            r = apply_group(loading, key, value, error);
        else if (!text_equal(key, "version") && !(text_equal(key, "$schema") && json_is_string(value)))
            r = apply_key(loading, key, value, error);
        if (r < 0)
            return r;
    }
    if (json_integer_value(version) != POLICY_VERSION)
        return error_set(error, EINVAL, STEP, "version: %s the number %d",
                         version ? "must be" : "is missing; add it as", POLICY_VERSION);
    return 0;
}

int policy_apply_text(struct policy *policy, const char *name, const char *text, size_t length,
                      bool tighten_only, struct error *error)
{
    AUTO_JSON json_t *document = NULL;
    int r = json_read_file_text(name, text, length, STEP, &document, error);
    if (r < 0)
        return r;
    return apply_document(&(struct loading){policy, tighten_only}, document, error) < 0 ? locate(error, name)
                                                                                        : 0;
}
