/* Holds a client to the name that it connected to. One address often serves many names, so the address alone
 * does not say who is being addressed.
 *
 * Ports 80 and 443 carry only TLS with that server name, HTTP/1 for that host, or SSH. Other ports carry
 * anything, but what is recognisably TLS or HTTP must not name another host. */
#pragma once

#include "net/gate/confined/hello.h"
#include "net/gate/confined/http.h"
#include "net/gate/protocol.h"

enum inspection {
    INSPECTION_CONTINUE, /* these bytes may pass */
    INSPECTION_FINISHED, /* so may all that follow */
    INSPECTION_REFUSED,  /* none of these bytes may pass */
};

/* Set `name` and `port`, and zero the rest. */
struct inspector {
    struct host_name name;
    uint16_t port;
    bool started, tls;
    struct hello_reader hello;
    struct http_reader http;
    enum refusal refusal;
    struct host_name other; /* the name that was asked for instead, or empty */
};

/* Takes the client's next bytes, at least one. No byte waits for a later one, so no protocol is stalled: a
 * server gets an unfinished hello or request at worst. */
enum inspection inspector_read(struct inspector *inspector, const uint8_t *bytes, size_t length);
/* The client has sent its last byte. Many servers take that for the end of a line. */
enum inspection inspector_end(struct inspector *inspector);
void inspector_free(struct inspector *inspector);
