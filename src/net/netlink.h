/* Links, IPv4 addresses and routes, set through a routing socket of the namespace concerned. */
#pragma once

#include <linux/netlink.h>

#include "model/address.h"

#define NETLINK_OPENING                                                   \
    {                                                                     \
        .family = AF_NETLINK, .type = SOCK_RAW, .protocol = NETLINK_ROUTE \
    }
#define LOOPBACK_LINK 1
#define MAC_LENGTH 6

/* Once a request has failed, the rest are skipped: make them all, then call netlink_finish. */
struct netlink {
    int fd;
    int result;
    const char *failed;
};

/* A veth pair: `link` here, and `peer_link` in another namespace. */
void netlink_add_pair(struct netlink *netlink, int link, int peer_link, int peer_namespace, unsigned mtu);
void netlink_move_link(struct netlink *netlink, int link, int namespace, unsigned mtu);
void netlink_raise_link(struct netlink *netlink, int link);
/* A link that was raised before it had a carrier drops packets until the kernel has noticed one. */
void netlink_await_link(struct netlink *netlink, int link);
void netlink_remove_link(struct netlink *netlink, int link);
/* On the loopback, this makes the whole range local. */
void netlink_add_address(struct netlink *netlink, int link, const struct range *address);
void netlink_add_neighbour(struct netlink *netlink, int link, const struct address *address,
                           const uint8_t mac[MAC_LENGTH]);
/* Both replace any route for the same range. An excluded range has no route, whatever wider one there is. */
void netlink_add_route(struct netlink *netlink, const struct range *range, int link,
                       const struct address *gateway);
void netlink_exclude(struct netlink *netlink, const struct range *range);
MUST_CHECK int netlink_finish(const struct netlink *netlink, struct error *error);
