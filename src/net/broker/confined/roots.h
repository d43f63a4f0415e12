/* The certificates that the operator trusts: for verifying real servers, and as the files that commands
 * trust. */
#pragma once

#include <openssl/x509.h>
#include <stdbool.h>

#include "base/buf.h"

struct root {
    struct buf der;
    bool is_loaded;
};

struct roots {
    struct root *items;
    size_t count;
};

/* Takes each certificate in the text once, and nothing else: such a file may hold a private key too. */
void roots_read(struct roots *roots, const struct buf *pem);
/* Both hold the roots and `own`. */
MUST_CHECK bool roots_format(const struct roots *roots, X509 *own, struct buf *pem, struct buf *java_store);
/* For SSL_CTX_set_cert_verify_callback, with the roots as its argument. */
int roots_verify(X509_STORE_CTX *context, void *roots);
