/* The open network: a link from the sandbox to every public IPv4 address, through slirp4netns. */
#pragma once

#include "net/context.h"

struct uplink;

/* `routing` is a routing socket of the sandbox, which must outlive the uplink. On failure the helper is dead,
 * unless the error is EOWNERDEAD. */
MUST_CHECK int uplink_open(struct net_context *context, const struct strv *writable, int routing,
                           struct uplink **uplink, struct error *error);
/* Whether the helper's death could not be confirmed. For any thread. Accepts NULL. */
bool uplink_has_fatal_error(const struct uplink *uplink);
/* Waits, until the deadline at most, for closed sockets in the sandbox to deliver their last bytes. Then ends
 * the helper. Accepts NULL. */
void uplink_close(struct uplink *uplink, int64_t deadline);
