/* Single ports between the host's loopback and the sandbox's: --publish and --host-port. */
#pragma once

#include "net/relay.h"

MUST_CHECK int forward_ports(const struct net_context *context, struct net_relay *relay, struct error *error);
