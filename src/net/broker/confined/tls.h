/* One end of a connection: TLS on a socket that never blocks. Writing always succeeds, into `unsent`; whoever
 * writes reads nothing more until that is empty again. */
#pragma once

#include <openssl/ssl.h>

#include "net/broker/confined/authority.h"
#include "net/broker/confined/roots.h"
#include "net/loop.h"

#define TLS_BATCH (768 * KIB)

struct tls_setup {
    struct authority authority;
    struct roots roots;
    SSL_CTX *inward, *outward;
    BIO_METHOD *gathering;
};

enum tls_state {
    TLS_HANDSHAKE,
    TLS_OPEN,
    TLS_NOTIFIED, /* the peer has said that it sends no more */
    TLS_CLOSED,   /* it has closed without saying so */
    TLS_FAILED,
};

struct tls {
    struct source source;
    SSL *ssl; /* NULL for cleartext, which starts as TLS_OPEN */
    const char *host;
    enum tls_state state;
    unsigned long failure; /* OpenSSL's code, or 0 if the socket failed */
    struct buf unsent;
    size_t sent;
    bool is_deaf; /* writing has failed, or was ended */
};

/* With the authority made and the roots read. */
MUST_CHECK bool tls_prepare(struct tls_setup *setup);
/* `source.fd` and `host` are set. Towards a client it shows `leaf`; without one, it verifies a server. */
MUST_CHECK bool tls_open(struct tls *tls, const struct tls_setup *setup, X509 *leaf);
void tls_shake_hands(struct tls *tls);
/* Reads what has arrived, up to `size` bytes. */
size_t tls_read(struct tls *tls, char *into, size_t size);
/* Empties `plain`, and sends what the socket takes. Returns whether nothing is left unsent. */
bool tls_write(struct tls *tls, struct buf *plain);
/* Ends the writing, as soon as all is sent. Returns whether that is so. */
bool tls_finish(struct tls *tls, bool notify);
/* Without tls_finish, closing the socket resets the connection. */
void tls_free(struct tls *tls);
