/* IP addresses and ranges, and which of them are public. Pure functions. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

/* IPv4 is held as ::ffff:a.b.c.d, so that both spellings are one value. */
struct address {
    uint8_t bytes[16];
};

#define ADDRESS_IPV4(a, b, c, d)                 \
    {                                            \
        .bytes = { [10] = 255, 255, a, b, c, d } \
    }
/* The bits of a struct address that come before an IPv4 address. */
#define IPV4_PREFIX 96

struct range {
    struct address first;
    unsigned bits; /* of all 128 */
};

struct ranges {
    struct range *items; /* to be freed */
    size_t count;
};

union endpoint {
    struct sockaddr any;
    struct sockaddr_in ipv4;
    struct sockaddr_in6 ipv6;
};

struct address_text {
    char text[INET6_ADDRSTRLEN];
};

/* Reads every spelling that a resolver takes for an address: 127.1, 0x7f000001, ::ffff:7f00:1, [::1]. */
bool address_parse(const char *text, struct address *address);
struct address_text address_format(const struct address *address);
bool address_is_ipv4(const struct address *address);
bool address_is_loopback(const struct address *address);
/* False for other families than IPv4 and IPv6. */
bool address_from_socket(const struct sockaddr *from, struct address *address);
/* Returns the length that bind and connect take. */
socklen_t address_to_socket(const struct address *address, uint16_t port, union endpoint *endpoint);

/* Reads ADDRESS or ADDRESS/BITS, in the usual spelling only. */
MUST_CHECK int range_parse(const char *text, struct range *range, struct error *error);
bool range_has(const struct range *range, const struct address *address);
void ranges_add(struct ranges *ranges, struct range range);
/* Whether one of the ranges holds all of `part`. */
bool ranges_cover(const struct ranges *ranges, const struct range *part);

struct special_range {
    struct range range;
    const char *kind; /* "a loopback address" */
    bool is_private;
};
/* The IPv4 ranges that are not public. Ends with a NULL kind. */
extern const struct special_range special_ipv4_ranges[];

/* Whether it is of the kind that a company's own servers have. IPv4 only: the clouds have their metadata all
 * over IPv6's private range. */
bool address_is_private(const struct address *address);
/* NULL if the address may be dialled: it is in `allowed`, or is public and not in `own`. Otherwise what it
 * is, as in "a private address". An IPv6 address that leads to an IPv4 one (NAT64, 6to4) is judged as that.
 */
const char *address_refusal(const struct address *address, const struct ranges *own,
                            const struct ranges *allowed);
