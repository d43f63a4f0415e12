#include "model/address.h"

#include <arpa/inet.h>
#include <errno.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"

#define IPV4_RANGE(a, b, c, d, bits)                   \
    {                                                  \
        ADDRESS_IPV4(a, b, c, d), IPV4_PREFIX + (bits) \
    }

/* From IANA's special-purpose address registries. The first match names the kind. */
const struct special_range special_ipv4_ranges[] = {
    {IPV4_RANGE(169, 254, 169, 254, 32), "a cloud metadata address"},
    {IPV4_RANGE(168, 63, 129, 16, 32), "a cloud metadata address"},   /* Azure's, in public space */
    {IPV4_RANGE(100, 100, 100, 200, 32), "a cloud metadata address"}, /* Alibaba's */
    {IPV4_RANGE(0, 0, 0, 0, 8), "a loopback address"},
    {IPV4_RANGE(127, 0, 0, 0, 8), "a loopback address"},
    {IPV4_RANGE(10, 0, 0, 0, 8), "a private address", .is_private = true},
    {IPV4_RANGE(100, 64, 0, 0, 10), "a private address", .is_private = true},
    {IPV4_RANGE(172, 16, 0, 0, 12), "a private address", .is_private = true},
    {IPV4_RANGE(192, 168, 0, 0, 16), "a private address", .is_private = true},
    {IPV4_RANGE(169, 254, 0, 0, 16), "a link-local address"},
    {IPV4_RANGE(192, 0, 0, 0, 24), "a reserved address"},
    {IPV4_RANGE(192, 0, 2, 0, 24), "a reserved address"},
    {IPV4_RANGE(198, 18, 0, 0, 15), "a reserved address"},
    {IPV4_RANGE(198, 51, 100, 0, 24), "a reserved address"},
    {IPV4_RANGE(203, 0, 113, 0, 24), "a reserved address"},
    {IPV4_RANGE(224, 0, 0, 0, 4), "a multicast address"},
    {IPV4_RANGE(240, 0, 0, 0, 4), "a reserved address"},
    {.kind = NULL},
};

static const struct special_range special_ipv6_ranges[] = {
    {{{{0}}, 127}, "a loopback address"},
    {{{{0xfc}}, 7}, "a private address"},
    {{{{0xfe, 0xc0}}, 10}, "a private address"},
    {{{{0xfe, 0x80}}, 10}, "a link-local address"},
    {{{{0xff}}, 8}, "a multicast address"},
    {{{{0x20, 0x01}}, 23}, "a reserved address"}, /* holds Teredo */
    {{{{0x20, 0x01, 0x0d, 0xb8}}, 32}, "a reserved address"},
    {{{{0x3f, 0xff}}, 20}, "a reserved address"},
    /* All that is outside 2000::/3. */
    {{{{0x00}}, 3}, "a reserved address"},
    {{{{0x40}}, 2}, "a reserved address"},
    {{{{0x80}}, 1}, "a reserved address"},
    {.kind = NULL},
};

/* IPv6 ranges whose packets end at the IPv4 address that follows the prefix: NAT64 and 6to4. */
static const struct range translated_ranges[] = {{{{0x00, 0x64, 0xff, 0x9b}}, 96}, {{{0x20, 0x02}}, 16}};

static struct address from_ipv4(const void *bytes)
{
    struct address address = ADDRESS_IPV4(0, 0, 0, 0);
    memcpy(address.bytes + IPV4_PREFIX / 8, bytes, 4);
    return address;
}

bool address_is_ipv4(const struct address *address)
{
    static const struct range all = IPV4_RANGE(0, 0, 0, 0, 0);
    return range_has(&all, address);
}

bool address_parse(const char *text, struct address *address)
{
    struct in_addr ipv4;
    size_t length = strlen(text);
    /* inet_aton stops at white space and ignores the rest. */
    if (strspn(text, "0123456789abcdefABCDEFxX.") == length && inet_aton(text, &ipv4)) {
        *address = from_ipv4(&ipv4);
        return true;
    }
    bool bracketed = length > 2 && text[0] == '[' && text[length - 1] == ']';
    AUTO_FREE char *bare = bracketed ? xstrndup(text + 1, length - 2) : xstrdup(text);
    return inet_pton(AF_INET6, bare, address->bytes) == 1;
}

struct address_text address_format(const struct address *address)
{
    struct address_text made = {""};
    if (address_is_ipv4(address))
        inet_ntop(AF_INET, address->bytes + IPV4_PREFIX / 8, made.text, sizeof made.text);
    else
        inet_ntop(AF_INET6, address->bytes, made.text, sizeof made.text);
    return made;
}

bool address_is_loopback(const struct address *address)
{
    static const struct address loopback_ipv6 = {.bytes = {[15] = 1}};
    return address_is_ipv4(address) ? address->bytes[IPV4_PREFIX / 8] == 127
                                    : memcmp(address, &loopback_ipv6, sizeof *address) == 0;
}

bool address_from_socket(const struct sockaddr *from, struct address *address)
{
    if (from->sa_family == AF_INET)
        *address = from_ipv4(&((const struct sockaddr_in *)from)->sin_addr);
    else if (from->sa_family == AF_INET6)
        memcpy(address->bytes, &((const struct sockaddr_in6 *)from)->sin6_addr, sizeof address->bytes);
    return from->sa_family == AF_INET || from->sa_family == AF_INET6;
}

socklen_t address_to_socket(const struct address *address, uint16_t port, union endpoint *endpoint)
{
    if (address_is_ipv4(address)) {
        endpoint->ipv4 = (struct sockaddr_in){.sin_family = AF_INET, .sin_port = htons(port)};
        memcpy(&endpoint->ipv4.sin_addr, address->bytes + IPV4_PREFIX / 8, 4);
        return sizeof endpoint->ipv4;
    }
    endpoint->ipv6 = (struct sockaddr_in6){.sin6_family = AF_INET6, .sin6_port = htons(port)};
    memcpy(&endpoint->ipv6.sin6_addr, address->bytes, sizeof address->bytes);
    return sizeof endpoint->ipv6;
}

static struct address keep_prefix(struct address address, unsigned bits)
{
    for (unsigned i = bits / 8; i < sizeof address.bytes; i++)
        address.bytes[i] &= i == bits / 8 ? (uint8_t)(0xff00 >> bits % 8) : 0;
    return address;
}

int range_parse(const char *text, struct range *range, struct error *error)
{
    const char *slash = strchrnul(text, '/');
    AUTO_FREE char *first = xstrndup(text, (size_t)(slash - text));
    AUTO_FREE char *shown = text_visible(text);
    struct range made = {.bits = 128};
    struct in_addr ipv4;
    unsigned skipped = 0;
    if (inet_pton(AF_INET, first, &ipv4) == 1) {
        made.first = from_ipv4(&ipv4);
        skipped = IPV4_PREFIX;
    } else if (inet_pton(AF_INET6, first, made.first.bytes) != 1) {
        (void)error_set(error, EINVAL, "read address range", "'%s' is not an address or a range", shown);
        return error_remedy(error, "Write it as 10.1.2.3, 10.1.0.0/16 or fd00::/8");
    }
    if (*slash) {
        size_t digits = strspn(slash + 1, "0123456789");
        made.bits = skipped + (unsigned)strtoul(slash + 1, NULL, 10);
        if (!digits || digits > 3 || slash[1 + digits] || made.bits > 128)
            return error_set(error, EINVAL, "read address range", "'%s' needs a prefix length from 0 to %u",
                             shown, 128 - skipped);
    }
    made.first = keep_prefix(made.first, made.bits);
    *range = made;
    return 0;
}

bool range_has(const struct range *range, const struct address *address)
{
    struct address first = keep_prefix(range->first, range->bits), kept = keep_prefix(*address, range->bits);
    return memcmp(&first, &kept, sizeof kept) == 0;
}

void ranges_add(struct ranges *ranges, struct range range)
{
    ranges->items = xresize(ranges->items, ranges->count + 1, sizeof range);
    range.first = keep_prefix(range.first, range.bits);
    ranges->items[ranges->count++] = range;
}

bool ranges_cover(const struct ranges *ranges, const struct range *part)
{
    /* ::/0 means all of IPv6, though IPv4 is held within it. */
    unsigned least = address_is_ipv4(&part->first) ? IPV4_PREFIX : 0;
    for (size_t i = 0; i < ranges->count; i++) {
        const struct range *range = &ranges->items[i];
        if (range->bits >= least && range->bits <= part->bits && range_has(range, &part->first))
            return true;
    }
    return false;
}

/* The table's last row if it is public. */
static const struct special_range *find_special(const struct address *address)
{
    const struct special_range *special =
        address_is_ipv4(address) ? special_ipv4_ranges : special_ipv6_ranges;
    while (special->kind && !range_has(&special->range, address))
        special++;
    return special;
}

bool address_is_private(const struct address *address)
{
    return find_special(address)->is_private;
}

const char *address_refusal(const struct address *address, const struct ranges *own,
                            const struct ranges *allowed)
{
    const struct range single = {*address, 128};
    if (ranges_cover(allowed, &single))
        return NULL;
    const char *otherwise = ranges_cover(own, &single) ? "an address of this machine" : NULL;
    for (size_t i = 0; i < COUNT(translated_ranges); i++)
        if (range_has(&translated_ranges[i], address)) {
            struct address ipv4 = from_ipv4(address->bytes + translated_ranges[i].bits / 8);
            return otherwise ? otherwise : address_refusal(&ipv4, own, allowed);
        }
    return find_special(address)->kind ?: otherwise;
}
