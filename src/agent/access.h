/* How the agent reaches its model: turns a survey's providers into the policy's secrets and hosts. */
#pragma once

#include "agent/profile.h"
#include "policy/policy.h"

/* `program` is the agent's. Adds each model's host to `hosts`. */
MUST_CHECK int access_add(const json_t *profile, const json_t *survey, const char *program,
                          struct policy *policy, struct strv *hosts, struct error *error);
/* The profile's entries for one of the survey's providers. The key is NULL if none was found. */
const json_t *access_provider(const json_t *profile, const json_t *found);
const json_t *access_key(const json_t *profile, const json_t *found);
