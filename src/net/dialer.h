/* For commands without namespaces: takes their connections and lookups from the mediator, in the place of the
 * listeners in a namespace. Nothing listens on the host's loopback, where any process could use the secrets.
 */
#pragma once

#include "model/dialer.h"
#include "net/gate/resolver.h"

struct net_dialer;

/* On the network's thread, as is the next. */
MUST_CHECK int dialer_open(struct net_context *context, struct net_relay *relay, struct resolver *resolver,
                           struct net_dialer **dialer, struct error *error);
/* From now on it refuses everything. Both accept NULL. */
void dialer_stop(struct net_dialer *dialer);
void dialer_free(struct net_dialer *dialer);
const struct dialer *dialer_for_commands(const struct net_dialer *dialer);
