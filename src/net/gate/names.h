/* Gives each allowed name a synthetic address inside the sandbox, with a listener on each of its ports. */
#pragma once

#include "net/relay.h"

struct names;

/* `routing` is a routing socket of the sandbox. */
MUST_CHECK int names_open(struct net_context *context, struct net_relay *relay, int routing,
                          struct names **names, struct error *error);
/* The name's address, which leads to it on `ports`. A later call may add ports. */
MUST_CHECK int names_admit(struct names *names, const struct host_name *name, const struct ports *ports,
                           struct address *address, struct error *error);
/* A command began to connect to this IPv4 address, in network order. Reports a port that is not allowed.
 * False if it is no name's. */
bool names_note_attempt(struct names *names, uint32_t ipv4, uint16_t port);
/* Accepts NULL. */
void names_close(struct names *names);
