/* One checked connection from the supervisor's own network, for callers that can block. */
#pragma once

#include "model/net_config.h"

struct connect_request {
    const char *host; /* a name, or an address in any spelling */
    uint16_t port;
    int64_t deadline; /* over lookup, connection and proxy (see clock.h) */
    int cancel_fd;    /* readable once the caller gave up, or -1 */
};

/* Resolves the host once, drops the addresses that address_refusal rejects, and dials exactly those that
 * remain, or tunnels through the configured proxy. The allow-list is the caller's to check
 * (net_config_lists). Returns a connected, non-blocking socket, and the address that it dialled in `peer`.
 * Otherwise:
 *   -EACCES  no address may be dialled; the remedy names the flag
 *   -ENOENT  the name does not resolve
 *   -EINVAL  the host is neither a name nor an address
 *   -ETIMEDOUT, -ECANCELED, or what connect reported (a proxy's refusal is -ECONNREFUSED) */
MUST_CHECK int net_connect(const struct net_config *config, const struct connect_request *request,
                           struct address_text *peer, struct error *error);
