/* Decides on the lookups that the gate has read. It answers for allowed names alone, and never passes a query
 * on. */
#pragma once

#include "net/relay.h"

#define DNS_PORT 53
#define GATE_RESOLVER "127.0.0.53"
/* Resolvers try a refused name again beneath their search domain. That defaults to the domain in the
 * machine's name, which a wildcard may cover, so they are given this one, which holds nothing. */
#define GATE_DOMAIN "stile.invalid"

struct resolver;

/* `routing` is a routing socket of the sandbox, and `socket` a new UDP socket there, which is taken over.
 * Both are -1 without namespaces. */
MUST_CHECK int resolver_open(struct net_context *context, struct net_relay *relay,
                             const struct net_hooks *hooks, int routing, int socket,
                             struct resolver **resolver, struct error *error);
/* Both take a request of that kind from the gate. The second returns whether its address is a name's. */
void resolver_lookup(struct resolver *resolver, const struct gate_request *lookup);
bool resolver_attempt(struct resolver *resolver, const struct gate_request *attempt);
/* Accepts NULL. */
void resolver_close(struct resolver *resolver);
/* Adds a valid NAME[:PORT] to the allow-list. */
void resolver_allow(struct resolver *resolver, const char *text);
