/* The operator's allow, ask and deny rules, by command prefix. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "base/json.h"

struct rules;

/* Adds the rules of one policy file's "rules" array to `*rules`, which may be NULL, and checks their
 * examples. The cause names the place: "rules[2].prefix: ...". With `tighten_only`, an allow rule is an
 * error. */
MUST_CHECK int rules_load(const json_t *array, bool tighten_only, struct rules **rules, struct error *error);
void rules_free(struct rules *rules);
