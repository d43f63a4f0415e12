/* What the supervisor and stile-gate say to each other, over one SOCK_SEQPACKET socket.
 *
 * The gate reads everything that the sandbox sends, so the supervisor assumes that it has been taken over.
 * The gate cannot name a place to connect to. It can ask for the address of a name, which the supervisor
 * checks against the policy. The supervisor owns the listeners on that address: it accepts, resolves, checks,
 * dials and records, and only then hands both connected sockets to the gate. */
#pragma once

#include "model/net_config.h"
#include "net/confine/steps.h"

#define GATE_PROGRAM "stile-gate"
/* Connections and lookups are numbered below these limits. A number is used again once it is free. */
#define GATE_CONNECTIONS_MAX 2048
#define GATE_LOOKUPS_MAX 256

enum lookup_type {
    LOOKUP_IPV4,
    LOOKUP_IPV6,
    LOOKUP_OTHER,
    LOOKUP_TYPE_COUNT
};

/* Why the gate cut a connection. */
enum refusal {
    REFUSAL_NONE,
    REFUSAL_OTHER_SERVER_NAME,
    REFUSAL_OTHER_HTTP_HOST,
    REFUSAL_NO_SERVER_NAME,
    REFUSAL_CLEARTEXT_HTTP2,
    REFUSAL_UNKNOWN_PROTOCOL,
    REFUSAL_MALFORMED_HELLO,
    REFUSAL_MALFORMED_HTTP,
    REFUSAL_COUNT
};

/* From the gate. The first is READY or FAILED, and neither comes again. None carries a descriptor. */
enum gate_request_kind {
    REQUEST_READY = 1, /* it is confined */
    REQUEST_FAILED,    /* number: an enum confine_step. detail: its errno */
    REQUEST_LOOKUP,    /* number: for the answer. detail: an enum lookup_type. name: empty if no host name */
    REQUEST_ATTEMPT,   /* a command began to connect. number: the IPv4 address. detail: the port */
    REQUEST_ENDED,     /* number: the connection. detail: an enum refusal. name: the other host, if any */
    REQUEST_FLUSHED,   /* number: that of the command. detail: 1 if bytes from the sandbox still wait */
    REQUEST_KIND_END
};

struct gate_request {
    uint32_t kind, number;
    uint16_t detail;
    struct host_name name; /* padded with zeros */
};

/* From the supervisor. At end-of-file the gate closes its connections and exits. */
enum gate_command_kind {
    COMMAND_SERVE_DNS = 1, /* with a bound UDP socket, or one end of a command's connected pair */
    COMMAND_WATCH,         /* with a raw socket that sees the first packet of each connection */
    COMMAND_ANSWER,        /* lookup `number` leads to `address` */
    COMMAND_NO_SUCH_NAME,  /* lookup `number` does not */
    COMMAND_NO_ANSWER,     /* lookup `number` is dropped, and its client will ask again */
    COMMAND_CARRY,         /* connection `number`, with the client's socket and the server's */
    COMMAND_FLUSH,         /* handle all that has arrived, then say so */
};

struct gate_command {
    uint32_t kind, number;
    struct address address;
    /* For CARRY. The client must address this name on this port; if the name is empty, nothing is read. */
    struct host_name name;
    uint16_t port;
    uint32_t client_is_outside;
};
