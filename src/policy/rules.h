/* The operator's allow, ask and deny rules, by command prefix. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "base/json.h"
#include "shell/classify.h"

/* From the weakest to the strongest: where several rules match, the strongest decides. */
enum rule_effect {
    RULE_ALLOW,
    RULE_ASK,
    RULE_DENY,
};

struct rule {
    enum rule_effect effect;
    struct strv prefix;
    char *reason; /* for the model, or NULL */
};

struct rules {
    struct rule *items;
    size_t count;
};

/* Adds the rules of one policy file's "rules" array to `*rules`, which may be NULL, and checks their
 * examples. The cause names the place: "rules[2].prefix: ...". With `tighten_only`, an allow rule is an
 * error. */
MUST_CHECK int rules_load(const json_t *array, bool tighten_only, struct rules **rules, struct error *error);
void rules_free(struct rules *rules);

/* Whether the rule matches any command of the script. */
bool rule_matches(const struct rule *rule, const struct classification *script);
/* The first matching rule with this effect, or NULL. `rules` may be NULL, here and below. */
const struct rule *rules_find(const struct rules *rules, enum rule_effect effect,
                              const struct classification *script);
/* Whether all that the script needs, it needs for commands that an allow rule matches. */
bool rules_allow(const struct rules *rules, const struct classification *script);
