/* The part of DNS that the gate's resolver speaks: one question, and at most one address. Pure functions. */
#pragma once

#include "model/net_config.h"

#define DNS_MESSAGE_MAX 512
#define DNS_TYPE_A 1
#define DNS_TYPE_AAAA 28

struct dns_query {
    uint8_t bytes[12 + 255 + 4]; /* the header and the question, as they came */
    size_t length;
    uint16_t type;
    struct host_name name; /* empty unless the question is about a host name on the internet */
};

/* False for all but a well-formed query with one question, which deserves no reply. */
bool dns_parse(const uint8_t *bytes, size_t length, struct dns_query *query);
/* Writes the reply and returns its length: "no such name" without an address, and "no such record" for any
 * type but A. */
size_t dns_reply(const struct dns_query *query, const struct address *ipv4, uint8_t reply[DNS_MESSAGE_MAX]);
