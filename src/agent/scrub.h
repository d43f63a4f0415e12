/* Takes the secrets out of the copies of an agent's settings. Pure functions. */
#pragma once

#include "base/json.h"
#include "base/strv.h"

/* Each adds to `places` where it changed something: a member's name, or a line's number. */

/* Removes the members that hold a secret, and redacts one that is part of a string. */
void scrub_json(json_t *value, struct strv *places);
/* To be freed. */
char *scrub_text(const char *text, struct strv *places);
/* Redacts a known secret, whatever its name and shape. */
void scrub_known(json_t *value, const char *secret);
