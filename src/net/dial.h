/* Connects to one of a list of checked addresses, without ever blocking. No name is resolved here, so the
 * address that was checked is the one that is dialled. */
#pragma once

#include "net/lookup.h"
#include "net/namespace.h"

struct dial {
    /* After -EINPROGRESS: call dial_advance again once `fd` has `events`, or at `deadline` (0: none). */
    int fd;
    short events;
    int64_t deadline;

    struct address addresses[LOOKUP_ADDRESSES_MAX];
    size_t count, tried;
    uint16_t port;
    const struct namespace *inside; /* where to dial from; NULL for the supervisor's own network */
    char *tunnel_request;           /* for the proxy; NULL without one */
    bool tunnel_requested;
    char reply[sizeof "HTTP/1.1 200"];
    size_t reply_length, reply_newlines;
    struct address_text refused; /* the address that dial_plan refused, if it did */
    int failure;                 /* of the most telling attempt */
};

/* Plans to dial those of the host's addresses that the config allows, or the proxy. -EACCES if there are
 * none, with the flag in the remedy. */
MUST_CHECK int dial_plan(struct dial *dial, const struct net_config *config, const char *host, uint16_t port,
                         const struct resolution *resolution, struct error *error);
void dial_plan_loopback(struct dial *dial, uint16_t port, const struct namespace *inside);
/* 0 once `fd` is connected. It may close `fd` and open another. */
MUST_CHECK int dial_advance(struct dial *dial, struct error *error);
/* The address of the latest attempt. */
struct address_text dial_peer(const struct dial *dial);
/* Accepts a dial whose `fd` is -1 and that is otherwise zeroed. */
void dial_free(struct dial *dial);
