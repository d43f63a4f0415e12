/* The policy's network settings, as the gate and the web tools apply them. */
#pragma once

#include "model/broker_config.h"
#include "policy/policy.h"

/* Fills a zeroed config, which stays empty under --no-network. */
MUST_CHECK int policy_reach(const struct policy *policy, struct net_config *config, struct error *error);
/* The document of model/broker_config.h. With `usable`, it has only what the policy can give to some call. */
json_t *policy_credentials(const struct policy *policy, bool usable);
