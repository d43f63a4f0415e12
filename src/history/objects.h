/* Contents in the store, found by their hash. The store must be locked. Failures are negative errnos. */
#pragma once

#include "base/buf.h"
#include "history/store.h"
#include "history/version.h"

/* The most that a content of this size takes in the store. */
uint64_t object_cost(uint64_t size);

/* Both store content unless the store has an undamaged copy, and set the version's hash, size and
 * VERSION_KEPT. -EDQUOT if the budget has no room, and -EAGAIN if the file shrank while it was copied. No
 * more of a file is read than the version's size. */
MUST_CHECK int object_put_bytes(struct store *store, const void *bytes, size_t length,
                                struct version *version);
MUST_CHECK int object_put_file(struct store *store, int fd, struct version *version);
/* object_put_bytes in two steps, of which the first needs no lock. */
void object_hash(const void *bytes, size_t length, struct version *version);
MUST_CHECK int object_put_hashed(struct store *store, const void *bytes, struct version *version);

/* These fail with -ENOENT if the content is missing, and with -EBADMSG if it is damaged. */
MUST_CHECK int object_verify(struct store *store, const struct version *version);
MUST_CHECK int object_read(struct store *store, const struct version *version, size_t limit,
                           struct buf *into);
/* Fills an empty file. */
MUST_CHECK int object_copy(struct store *store, const struct version *version, int fd);

/* Removes the contents whose key `is_needed` rejects, by rewriting their packs. Unless `thorough`, it leaves
 * the packs that are mostly needed. A pack that cannot be rewritten stays. */
void objects_sweep(struct store *store, bool (*is_needed)(const void *context, uint64_t key),
                   const void *context, bool thorough);
/* Moves the contents of format 1, which were a file each, into packs. After a failure it can be run again. */
MUST_CHECK int objects_upgrade(struct store *store);
