/* Any datagram that a command can send to the gate's resolver. */
#include "fuzz.h"

#include <stdlib.h>
#include <string.h>

#include "net/gate/confined/dns.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct address address = ADDRESS_IPV4(198, 19, 0, 1);
    struct dns_query query, again;
    uint8_t reply[DNS_MESSAGE_MAX];
    if (!dns_parse(data, size, &query))
        return 0;
    /* The name goes into notes and prompts as it is, and a reply must never be taken for a query. */
    if (query.name.text[strspn(query.name.text, "abcdefghijklmnopqrstuvwxyz0123456789-_.")] ||
        dns_parse(reply, dns_reply(&query, &address, reply), &again))
        abort();
    return 0;
}
