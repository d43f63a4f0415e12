#include "policy/settings.h"

#include <string.h>

#include "base/alloc.h"
#include "model/presets.h"
#include "policy/load.h"

static json_t *strict_object(json_t *properties)
{
    return json_pack("{ss so sb}", "type", "object", "properties", properties, "additionalProperties", false);
}

static json_t *list_of(json_t *items)
{
    return json_pack("{ss so}", "type", "array", "items", items);
}

static json_t *text(void)
{
    return json_pack("{ss si}", "type", "string", "minLength", 1);
}

static json_t *rule_schema(void)
{
    json_t *rule = strict_object(json_pack(
        "{s{s[oo]} s{s[sss]} so so so}", "prefix", "anyOf", text(), list_of(text()), "decision", "enum",
        "allow", "ask", "deny", "reason", text(), "match", list_of(text()), "not_match", list_of(text())));
    json_object_set_new(rule, "required", json_pack("[ss]", "prefix", "decision"));
    return rule;
}

static json_t *secret_schema(void)
{
    json_t *names = json_array();
    for (const struct preset *preset = presets; preset->name; preset++)
        json_array_append_new(names, json_string(preset->name));
    json_t *entry = strict_object(json_pack(
        "{so so so so so s{ss si} so s{so} so so so s{ss} s{ss} s{ss} so}", "name", text(), "host", text(),
        "variable", text(), "file", text(), "command", list_of(json_pack("{ss}", "type", "string")),
        "cache_seconds", "type", "integer", "minimum", 0, "header", text(), "preset", "enum", names, "user",
        text(), "allow", list_of(text()), "deny", list_of(text()), "other_credentials", "type", "boolean",
        "other_requests", "type", "boolean", "cleartext", "type", "boolean", "advice", text()));
    json_object_set_new(entry, "required", json_pack("[ss]", "name", "host"));
    return json_pack("{s[oo]}", "anyOf", text(), entry);
}

static json_t *value_schema(const struct setting *setting)
{
    if (setting->type == SETTING_NUMBER || setting->type == SETTING_PORTS)
        return json_pack("{s[{ss sI} {ss ss}]}", "anyOf", "type", "integer", "minimum",
                         (json_int_t)setting->least, "type", "string", "pattern",
                         "^([0-9]+(\\.[0-9]+)? ?([KMGTkmgt][Ii]?)?[Bb%]?|none)$");
    if (!strchr(setting->argument, '|') && (setting->argument[0] < 'a'))
        return text();
    AUTO_STRV struct strv names = {0};
    strv_split(&names, setting->argument, '|');
    return json_pack("{so}", "enum", json_texts(&names));
}

static json_t *setting_schema(const struct setting *setting)
{
    json_t *schema;
    if (setting->type == SETTING_SWITCH)
        schema = json_pack("{ss}", "type", "boolean");
    else if (setting->type == SETTING_RULES)
        schema = list_of(rule_schema());
    else if (setting->type == SETTING_SECRETS)
        schema = list_of(secret_schema());
    else if (setting->type == SETTING_MANY || setting->type == SETTING_PORTS)
        schema = list_of(value_schema(setting));
    else
        schema = value_schema(setting);
    json_object_set_new(schema, "description", json_string(setting->help));
    return schema;
}

json_t *settings_schema(void)
{
    json_t *properties =
        json_pack("{s{ss} s{si}}", "$schema", "type", "string", "version", "const", POLICY_VERSION);
    for (const struct setting *setting = settings; setting->key; setting++) {
        const char *dot = strchr(setting->key, '.');
        json_t *parent = properties;
        if (dot) {
            AUTO_FREE char *group = xstrndup(setting->key, (size_t)(dot - setting->key));
            if (!json_object_get(properties, group))
                json_object_set_new(properties, group, strict_object(json_object()));
            parent = json_object_get(json_object_get(properties, group), "properties");
        }
        json_object_set_new(parent, dot ? dot + 1 : setting->key, setting_schema(setting));
    }
    json_t *schema = json_pack("{ss ss s[s]}", "$schema", "https://json-schema.org/draft/2020-12/schema",
                               "title", "stile policy", "required", "version");
    json_object_update_new(schema, strict_object(properties));
    return schema;
}
