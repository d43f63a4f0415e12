#include "net/gate/confined/attempts.h"

#include <netinet/ip.h>
#include <stddef.h>
#include <string.h>

#include "net/gate/confined/tell.h"
#include "net/loop.h"

#define ATTEMPTS_PER_TURN 64

void attempts_read(void *owner, uint32_t events)
{
    const struct source *raw = owner;
    (void)events;
    for (int i = 0; i < ATTEMPTS_PER_TURN; i++) {
        /* The longest IP header, and the two ports that follow it. */
        uint8_t packet[sizeof(struct ip) + MAX_IPOPTLEN + 4] = {0};
        if (recv(raw->fd, packet, sizeof packet, 0) < 0)
            return;
        const uint8_t *ports = packet + (size_t)(packet[0] & 0xf) * 4;
        struct gate_request attempt = {REQUEST_ATTEMPT, .detail = (uint16_t)(ports[2] << 8 | ports[3])};
        memcpy(&attempt.number, packet + offsetof(struct ip, ip_dst), sizeof attempt.number);
        tell_supervisor(&attempt);
    }
}
