/* Finds the model's command in the script that an agent gives to bash. A pure function. */
#pragma once

#include "agent/profile.h"

/* The command, to be freed: the whole script if no wrapper of the profile fits. NULL for a script of the
 * agent's own. */
char *wrapper_extract(const json_t *profile, const char *script);
