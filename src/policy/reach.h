/* The policy's network settings, as the gate and the web tools apply them. */
#pragma once

#include "model/net_config.h"
#include "policy/policy.h"

/* Fills a zeroed config, which stays empty under --no-network. */
MUST_CHECK int policy_reach(const struct policy *policy, struct net_config *config, struct error *error);
