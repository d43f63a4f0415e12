/* Single ports between the host's loopback and the sandbox's: --publish and --host-port. */
#pragma once

#include "model/broker_config.h"
#include "net/relay.h"

MUST_CHECK int forward_ports(const struct net_context *context, struct net_relay *relay, struct error *error);
/* The open network has no gate to lead a host that has a secret to the broker. So that host's name gets a
 * loopback address, where forward_ports listens. Appends the lines for /etc/hosts. */
void forward_add_names(const struct broker_config *bound, struct buf *lines);
