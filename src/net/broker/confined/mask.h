/* Overwrites the secrets that a server repeats, in a stream. The length never changes. This stops accidents:
 * a server that disguises a secret gets it through. */
#pragma once

#include "net/broker/confined/vault.h"

struct mask {
    const struct vault *vault;
    const struct binding *site; /* the secrets that are bound to its host are masked */
    struct buf held;            /* the end of what came so far, if it could be part of a secret */
    bool has_masked;
};

/* Appends what was held and the bytes. Unless they are the `last`, it holds back an unfinished word at
 * their end, and never the end of a line. */
void mask_add(struct mask *mask, struct bytes bytes, bool last, struct buf *into);
