/* What the supervisor and stile-broker say to each other, over one SOCK_SEQPACKET socket.
 *
 * The broker holds the secrets, and reads what the sandbox and the servers send. It cannot connect to
 * anything: it is handed sockets that the supervisor has checked, dialled and recorded. Before it sends a
 * request on, or has the agent sign, it asks the supervisor, which asks the operator if need be, and records
 * it. */
#pragma once

#include "net/confine/steps.h"

#define BROKER_PROGRAM "stile-broker"
#define BROKER_CONNECTIONS_MAX 1024
#define SECRET_LENGTH_MAX (8 * KIB)
#define BROKER_FILE_MAX (16 * MIB)

/* The descriptors that it starts with, after those of steps.h. */
enum {
    /* The document of model/broker_config.h, and with it these lists of keys in base64:
     * "host_keys", one list for each ssh target; "login_keys", empty for all; "signing_keys". */
    BROKER_CONFIG_FD = HELPER_FD_COUNT,
    BROKER_ROOTS_FD,  /* the certificates that the operator trusts, as PEM */
    BROKER_BUNDLE_FD, /* receives those and the session's CA, as PEM */
    BROKER_STORE_FD,  /* and as a Java key store */
    BROKER_FD_COUNT
};

/* From the broker, after a struct helper_report. None carries a descriptor. */
enum broker_request_kind {
    BROKER_KEPT = 1, /* index: a secret. text: its placeholder */
    BROKER_UNFIT,    /* index: a secret. text: why its value cannot be used */
    /* These wait for GO or STOP with the same number. */
    BROKER_REQUEST, /* index: a binding. flags. text: the method and path. more: the refs of a push */
    BROKER_LOGIN,   /* index: an ssh target. text: the user. more: the key's fingerprint */
    BROKER_SIGN,    /* more: the key's fingerprint */
    /* text: a note. index: a binding, or NO_BINDING */
    BROKER_REFUSED,
    BROKER_FAILED,
    BROKER_MASKED,
    BROKER_FLUSHED, /* number: that of the command */
    BROKER_REQUEST_END
};

#define NO_BINDING UINT16_MAX

enum {
    USES_SECRET = 1 << 0,
    MOVES_REFS = 1 << 1,
};

/* It is sent without the unused end of `text`. Both texts are printable ASCII. */
struct broker_request {
    uint32_t kind, number;
    uint16_t index, flags;
    char more[1024];
    char text[SECRET_LENGTH_MAX + 1];
};

/* From the supervisor. At end-of-file the broker exits. */
enum broker_command_kind {
    BROKER_VALUE = 1,   /* with a file that holds the value of secret `index` */
    BROKER_CARRY,       /* with a client's socket and a server's, for the host of binding `index` */
    BROKER_CARRY_AGENT, /* with a client's socket and the agent's */
    BROKER_GO,
    BROKER_STOP, /* text: why, for the client */
    BROKER_FLUSH,
};

struct broker_command {
    uint32_t kind, number, index;
    char text[500];
};
