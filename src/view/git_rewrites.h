/* git's insteadOf and pushInsteadOf rules, as a command gets them. A pure function. */
#pragma once

#include "git/config.h"
#include "model/broker_config.h"

/* The setting's name inside, to be freed. NULL if it is no such rule, or its value cannot be shown.
 * `credentials` may be NULL. */
char *git_rewrite_name(const struct git_setting *setting, const struct broker_config *credentials);
