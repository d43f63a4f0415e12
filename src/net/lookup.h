/* Resolves a host on a thread of its own, since the system's resolver can neither be polled nor cancelled. */
#pragma once

#include "model/net_config.h"

#define LOOKUP_ADDRESSES_MAX 16

struct address_list {
    struct address items[LOOKUP_ADDRESSES_MAX];
    size_t count;
    struct error error; /* why there are none */
};

struct resolution {
    struct address_list host, proxy;
    struct ranges own; /* this machine's addresses, as they were just afterwards */
};

struct lookup;

/* `proxy_host` may be NULL. Both strings are copied. */
MUST_CHECK int lookup_start(const char *host, const char *proxy_host, struct lookup **lookup,
                            struct error *error);
/* Readable once there is a result. */
int lookup_fd(const struct lookup *lookup);
/* NULL until then. */
const struct resolution *lookup_result(const struct lookup *lookup);
/* Never waits: a lookup that is still running frees itself. Accepts NULL. */
void lookup_release(struct lookup **lookup);

/* Adds the addresses of this machine's interfaces. */
MUST_CHECK int own_addresses(struct ranges *own, struct error *error);
