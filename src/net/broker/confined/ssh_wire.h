/* The encoding of RFC 4251, and the signatures of ssh's host keys. */
#pragma once

#include "net/broker/confined/http.h"

/* Each takes from the front of `input`. After a failure its `data` is NULL, and all that follows fails too.
 */
uint32_t wire_number(struct bytes *input, size_t size);
struct bytes wire_string(struct bytes *input);
static inline bool wire_is_at_end(struct bytes input)
{
    return input.data && !input.length;
}

bool bytes_equal(struct bytes one, struct bytes other);
bool bytes_are(struct bytes bytes, const char *text);
void wire_add_number(struct buf *into, uint32_t number);

/* Ed25519, ECDSA, and RSA with SHA-2. */
bool ssh_verify(struct bytes key, struct bytes signature, struct bytes data);
