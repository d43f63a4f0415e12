/* The way to the gate for commands that have no network namespace. Any thread may use it. */
#pragma once

#include "model/address.h"

struct dialer {
    /* 0 if a connection may be made, -EAGAIN if it must wait, and otherwise the command's error. */
    int (*check)(void *context, const struct address *address, uint16_t port);
    /* The rest take over the socket. This one is the far end of such a connection. */
    void (*carry)(void *context, const struct address *address, uint16_t port, int socket);
    /* Each message that arrives on this one is answered as a DNS query. */
    void (*resolve)(void *context, int socket);
    void *context;
};
