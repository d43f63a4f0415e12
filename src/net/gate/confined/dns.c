#include "net/gate/confined/dns.h"

#include <string.h>

#define HEADER_LENGTH 12
#define WIRE_NAME_MAX 255
#define LABEL_MAX 63
#define CLASS_INTERNET 1
#define TIME_TO_LIVE 30

/* In the header's third and fourth bytes. */
enum {
    IS_REPLY = 0x80,
    OPCODE = 0x78,
    AUTHORITATIVE = 0x04,
    RECURSION_DESIRED = 0x01,
    RECURSION_AVAILABLE = 0x80,
    NO_SUCH_NAME = 3,
};

static uint16_t read_pair(const uint8_t *bytes)
{
    return (uint16_t)(bytes[0] << 8 | bytes[1]);
}

bool dns_parse(const uint8_t *bytes, size_t length, struct dns_query *query)
{
    char text[WIRE_NAME_MAX];
    size_t at = HEADER_LENGTH, used = 0;
    bool dotted_label = false;
    if (length <= HEADER_LENGTH || bytes[2] & (IS_REPLY | OPCODE) || read_pair(bytes + 4) != 1)
        return false;
    /* A compression pointer, which a first question has no use for, reads as an overlong label. */
    for (size_t label; (label = bytes[at++]); at += label) {
        if (label > LABEL_MAX || at + label >= length || used + label + 1 >= WIRE_NAME_MAX)
            return false;
        dotted_label = dotted_label || memchr(bytes + at, '.', label);
        memcpy(text + used, bytes + at, label);
        used += label;
        text[used++] = '.';
    }
    if (at + 4 > length)
        return false;
    *query = (struct dns_query){.length = at + 4, .type = read_pair(bytes + at)};
    memcpy(query->bytes, bytes, query->length);
    if (!dotted_label && read_pair(bytes + at + 2) == CLASS_INTERNET)
        host_name_parse(text, used, &query->name);
    return true;
}

size_t dns_reply(const struct dns_query *query, const struct address *ipv4, uint8_t reply[DNS_MESSAGE_MAX])
{
    static const uint8_t record[] = {
        0xc0, HEADER_LENGTH, 0, DNS_TYPE_A, 0, CLASS_INTERNET, 0, 0, 0, TIME_TO_LIVE, 0, 4,
    };
    memcpy(reply, query->bytes, query->length);
    reply[2] = IS_REPLY | AUTHORITATIVE | (reply[2] & RECURSION_DESIRED);
    reply[3] = RECURSION_AVAILABLE | (ipv4 ? 0 : NO_SUCH_NAME);
    memset(reply + 6, 0, 6); /* the counts of answers, authorities and extras */
    if (!ipv4 || query->type != DNS_TYPE_A)
        return query->length;
    reply[7] = 1;
    memcpy(reply + query->length, record, sizeof record);
    memcpy(reply + query->length + sizeof record, ipv4->bytes + IPV4_PREFIX / 8, 4);
    return query->length + sizeof record + 4;
}
