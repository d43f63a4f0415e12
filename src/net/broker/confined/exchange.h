/* The HTTP of one connection to a host that has a secret: bytes in, bytes out, and no I/O. A request is read,
 * judged, put to the supervisor, and only then written for the server, with the secret in it. The next one is
 * not read until its response has ended. */
#pragma once

#include "net/broker/confined/judge.h"
#include "net/broker/confined/mask.h"
#include "net/broker/confined/push.h"
#include "net/broker/protocol.h"

/* Of a body that is checked before it is sent: a push's commands, or a GraphQL request. */
#define HELD_BODY_MAX (256 * KIB)

enum request_state {
    REQUEST_HEAD,
    REQUEST_HELD,    /* its body is being collected, to be checked */
    REQUEST_WAITING, /* for exchange_proceed or exchange_fail */
    REQUEST_DROPPED, /* a refused push, which is answered at its end */
    REQUEST_BODY,
    REQUEST_SENT,
    REQUEST_RAW, /* after an upgrade */
};

enum response_state {
    RESPONSE_NONE,
    RESPONSE_HEAD,
    RESPONSE_BODY,
    RESPONSE_ENDED, /* with success, while the request's body is still being sent */
};

enum ending_kind {
    ENDING_NONE,
    ENDING_CLEAN,  /* deliver what was written for the client, and close */
    ENDING_BROKEN, /* reset both ends, so that neither takes its message for whole */
};

/* Zero it, and set the first four. */
struct exchange {
    const struct vault *vault;
    const struct binding *site;
    struct buf *to_client, *to_server;

    enum ending_kind ending;
    enum broker_request_kind note_kind;
    char *note; /* for the caller to take and free */

    enum request_state request_state;
    struct head request;
    struct body upload;
    struct judgement judgement;
    struct buf held;
    struct push push;
    bool upload_ended, is_last;

    enum response_state response_state;
    struct head response;
    struct body download;
    struct mask mask;
    bool is_success;
};

/* Leaves in `input` what cannot be taken until the supervisor or the server has answered. */
void exchange_from_client(struct exchange *exchange, struct bytes *input);
void exchange_from_server(struct exchange *exchange, struct bytes input);
void exchange_server_closed(struct exchange *exchange);

/* The method and the path without its query, as printable ASCII. To be freed. */
char *exchange_describe(const struct exchange *exchange);
/* Sends the request that is waiting. */
void exchange_proceed(struct exchange *exchange);
/* Both answer it instead, and end. The reason becomes a note, unless `kind` is 0. */
void exchange_fail(struct exchange *exchange, unsigned status, enum broker_request_kind kind,
                   const char *reason);
void exchange_refuse(struct exchange *exchange, enum broker_request_kind kind, const char *reason);
void exchange_free(struct exchange *exchange);
