/* Contents in the store, named by their hash. The store must be locked. Failures are negative errnos. */
#pragma once

#include "base/buf.h"
#include "history/store.h"
#include "history/version.h"

struct object_name {
    char text[2 * HASH_SIZE + 2]; /* "ab/cdef..." */
};

struct object_name object_name(const struct version *version);

/* Both store content, and set the version's hash, size and VERSION_KEPT. -EDQUOT if the budget has no room.
 * No more of a file is read than the version's size. */
MUST_CHECK int object_put_bytes(struct store *store, const void *bytes, size_t length,
                                struct version *version);
MUST_CHECK int object_put_file(struct store *store, int fd, struct version *version);

/* Whether it is there, with the right size. */
bool object_exists(const struct store *store, const struct version *version);
/* -EBADMSG if the content does not have its hash. */
MUST_CHECK int object_verify(const struct store *store, const struct version *version);
MUST_CHECK int object_read(const struct store *store, const struct version *version, size_t limit,
                           struct buf *into);
/* Fills an empty file. */
MUST_CHECK int object_copy(struct store *store, const struct version *version, int fd);
