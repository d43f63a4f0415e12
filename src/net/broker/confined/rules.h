/* Rules by method and path. A pattern has `*` for any text within one segment, `**` for any text, and
 * `{name}` for one whole segment, which may hold encoded slashes. */
#pragma once

#include "model/broker_config.h"

/* Of a path that a rule is applied to. */
#define RULE_PATH_MAX (8 * KIB)

/* NULL if the binding allows the request; otherwise the reason, to be freed. `graphql` is set to the rule if
 * only a GRAPHQL rule allows it, so that the body decides, and otherwise to NULL. */
char *rules_refusal(const struct binding *binding, const char *method, const char *target,
                    const char **graphql);
