/* Where each stored content lies, in memory. A key is only the start of a hash, and a damaged content is
 * stored a second time, so several entries may share a key: whoever uses one checks its bytes. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buf.h"

#define KEY_SIZE 6
/* Contents of this size start on a block of their pack, so that they can share blocks with the original. */
#define PACK_LARGE (64 * KIB)
#define PACK_BLOCK 4096
/* No entry ends beyond this. */
#define PACK_OFFSET_MAX (1ULL << 48)

struct packed {
    uint64_t key, offset, size;
    uint32_t pack;
    uint32_t next; /* the entry before it in its chain, counted from 1 */
};

/* A zeroed one is empty. */
struct catalog {
    struct packed *entries; /* in the order in which they were added */
    uint32_t *chains;
    size_t count, capacity;
    uint64_t secret; /* commands choose the contents, and must not be able to make chains long */
};

uint64_t catalog_key(const unsigned char *hash);
/* Where a content goes in a pack that ends at `end`. */
uint64_t catalog_offset(uint64_t end, uint64_t size);
/* Makes pointers to entries invalid. */
void catalog_add(struct catalog *catalog, struct packed entry);
/* The newest entry with this key and size if `previous` is NULL, then the older ones, then NULL. */
const struct packed *catalog_find(const struct catalog *catalog, uint64_t key, uint64_t size,
                                  const struct packed *previous);
void catalog_free(struct catalog *catalog);

/* A pack's key file has a key and a size for each content, in their order in the pack. */
void catalog_encode(struct buf *into, const struct packed *entry);
/* Adds the entries of a key file, and sets `end` to where the last one ends. False if the file is cut short
 * or damaged; the entries before that place are added. */
bool catalog_decode(struct catalog *catalog, uint32_t pack, const char *bytes, size_t length, uint64_t *end);
