/* Loading rules. Every mistake is an error: a rule that is dropped or misread would fail open. */
#include "policy/rules.h"

#include <errno.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"

#define RULES_MAX 1000
#define PREFIX_WORDS_MAX 32

#define rule_error(error, index, format, ...) \
    error_set(error, EINVAL, "load rules", "rules[%zu]" format, index, ##__VA_ARGS__)

static const char *const keys[] = {"prefix", "decision", "reason", "match", "not_match", NULL};
static const char *const effects[] = {[RULE_ALLOW] = "allow", [RULE_ASK] = "ask", [RULE_DENY] = "deny"};

static int check_keys(const json_t *object, size_t index, struct error *error)
{
    if (!json_is_object(object))
        return rule_error(error, index, ": expected an object with \"prefix\" and \"decision\"");
    const char *key;
    json_t *value;
    json_object_foreach ((json_t *)object, key, value) {
        if (text_matches_any(key, keys))
            continue;
        AUTO_FREE char *shown = text_visible(key);
        return rule_error(error, index,
                          ": unknown key \"%.100s\" (known: prefix, decision, reason, match, not_match)",
                          shown);
    }
    return 0;
}

/* Text from a web page or a word processor brings spaces that do not part words, and dashes that start no
 * option. Returns the first such character, or 0. */
static uint32_t find_lookalike(const char *word)
{
    static const uint32_t ranges[][2] = {{0x01, 0x1f},     {0x7f, 0xa0},     {0xad, 0xad},
                                         {0x2000, 0x201f}, {0x2028, 0x202f}, {0x205f, 0x206f},
                                         {0x2212, 0x2212}, {0x3000, 0x3000}, {0xfeff, 0xfeff}};
    uint32_t code = 0;
    for (size_t size, left = strlen(word); left && (size = utf8_decode(word, left, &code)); left -= size) {
        word += size;
        for (size_t i = 0; i < COUNT(ranges); i++)
            if (code >= ranges[i][0] && code <= ranges[i][1])
                return code;
    }
    return 0;
}

static int load_prefix(const json_t *value, size_t index, struct strv *prefix, struct error *error)
{
    if (json_is_string(value)) {
        if (strpbrk(json_string_value(value), "\"'\\|&;<>()$`*?\t\n"))
            return rule_error(error, index,
                              ".prefix: a prefix is plain words, without patterns, quotes or operators; to "
                              "match such a character itself, give a list of words");
        strv_split(prefix, json_string_value(value), ' ');
    } else if (!json_is_array(value)) {
        return rule_error(error, index, ".prefix: expected a string or a list of strings");
    }
    for (size_t i = 0; i < json_array_size(value); i++) {
        const char *word = json_string_value(json_array_get(value, i));
        if (!word || !word[0])
            return rule_error(error, index, ".prefix[%zu]: expected a string that is not empty", i);
        strv_add(prefix, word);
    }
    if (!prefix->count || prefix->count > PREFIX_WORDS_MAX)
        return rule_error(error, index, ".prefix: expected 1 to %d words", PREFIX_WORDS_MAX);
    STRV_FOREACH (word, prefix) {
        uint32_t code = find_lookalike(word);
        if (code)
            return rule_error(error, index,
                              ".prefix: holds U+%04X, which is invisible or only looks like a "
                              "space, dash or quote; type the prefix in plain characters",
                              code);
    }
    if (strchr(prefix->items[0], ' '))
        return rule_error(error, index, ".prefix[0]: a command's name has no space; give one word an item");
    return 0;
}

static int load_effect(const json_t *value, size_t index, enum rule_effect *effect, struct error *error)
{
    for (size_t i = 0; i < COUNT(effects); i++) {
        if (json_is_string(value) && strcmp(json_string_value(value), effects[i]) == 0) {
            *effect = (enum rule_effect)i;
            return 0;
        }
    }
    return rule_error(error, index, ".decision: expected \"allow\", \"ask\" or \"deny\"");
}

static int check_examples(const json_t *object, const struct rule *rule, bool should_match, size_t index,
                          struct error *error)
{
    const char *key = should_match ? "match" : "not_match";
    const json_t *examples = json_object_get(object, key);
    if (examples && !json_is_array(examples))
        return rule_error(error, index, ".%s: expected a list of scripts", key);
    for (size_t i = 0; i < json_array_size(examples); i++) {
        const json_t *example = json_array_get(examples, i);
        if (!json_is_string(example))
            return rule_error(error, index, ".%s[%zu]: expected a script, as a string", key, i);
        AUTO_CLASSIFICATION struct classification script;
        classify_script(&(struct surroundings){.directory = "/"}, json_string_value(example),
                        json_string_length(example), &script);
        AUTO_FREE char *shown = text_visible(json_string_value(example));
        if (script.status != PARSE_OK)
            return rule_error(error, index, ".%s[%zu]: \"%.200s\" does not parse", key, i, shown);
        if (rule_matches(rule, &script) != should_match)
            return rule_error(error, index, ".%s[%zu]: the rule %s \"%.200s\"", key, i,
                              should_match ? "does not match" : "matches", shown);
    }
    return 0;
}

static int load_rule(const json_t *object, size_t index, struct rule *rule, struct error *error)
{
    if (check_keys(object, index, error) < 0 ||
        load_prefix(json_object_get(object, "prefix"), index, &rule->prefix, error) < 0 ||
        load_effect(json_object_get(object, "decision"), index, &rule->effect, error) < 0)
        return -EINVAL;
    const json_t *reason = json_object_get(object, "reason");
    if (reason && !json_is_string(reason))
        return rule_error(error, index, ".reason: expected a string");
    if (json_string_length(reason))
        rule->reason = xstrdup(json_string_value(reason));
    if (check_examples(object, rule, true, index, error) < 0)
        return -EINVAL;
    return check_examples(object, rule, false, index, error);
}

static void drop_from(struct rules *rules, size_t first)
{
    for (; rules->count > first; rules->count--) {
        strv_free(&rules->items[rules->count - 1].prefix);
        free(rules->items[rules->count - 1].reason);
    }
}

static int load_all(const json_t *array, bool tighten_only, struct rules *rules, struct error *error)
{
    rules->items = xresize(rules->items, rules->count + json_array_size(array), sizeof *rules->items);
    for (size_t i = 0; i < json_array_size(array); i++) {
        struct rule *rule = &rules->items[rules->count++];
        *rule = (struct rule){0};
        if (load_rule(json_array_get(array, i), i, rule, error) < 0)
            return -EINVAL;
        if (tighten_only && rule->effect == RULE_ALLOW)
            return rule_error(error, i,
                              ".decision: a workspace's own policy can only tighten, so it cannot allow");
    }
    return 0;
}

int rules_load(const json_t *array, bool tighten_only, struct rules **rules, struct error *error)
{
    if (!json_is_array(array))
        return error_set(error, EINVAL, "load rules", "rules: expected a list of rules");
    if (json_array_size(array) > RULES_MAX)
        return error_set(error, E2BIG, "load rules", "rules: more than %d rules", RULES_MAX);
    if (!json_array_size(array))
        return 0;
    struct rules *all = *rules ? *rules : xalloc(sizeof *all);
    size_t before = all->count;
    if (load_all(array, tighten_only, all, error) == 0) {
        *rules = all;
        return 0;
    }
    drop_from(all, before);
    if (all != *rules)
        rules_free(all);
    return -EINVAL;
}

void rules_free(struct rules *rules)
{
    if (!rules)
        return;
    drop_from(rules, 0);
    free(rules->items);
    free(rules);
}
