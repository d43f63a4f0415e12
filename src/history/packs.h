/* The files that hold stored contents. "packs/N" has contents one after another, as they are, and
 * "packs/N.keys" lists them (catalog.h). Only the newest pack grows. The store must be locked. Failures are
 * negative errnos. */
#pragma once

#include "history/catalog.h"

#define PACKS_FOLDER "packs"

struct store;

struct pack {
    uint32_t number;
    uint64_t end;  /* of its last content */
    uint64_t keys; /* the length of its key file */
    bool closed;   /* nothing may be added */
};

/* The pack that is being added to, during one turn at the lock. */
struct pack_writer {
    int data, keys;
    uint64_t data_length, keys_length; /* of what is in the files */
    struct buf data_buffer, keys_buffer;
    uint64_t seal; /* the two files' share of the store's seal when they were opened */
};

struct packs {
    bool loaded;
    uint64_t seal; /* the store's, as of the catalog */
    struct catalog catalog;
    struct pack *items; /* by rising number */
    size_t count;
    struct pack_writer writer;
    int failure; /* why contents that were accepted are lost, until packs_commit reports it */
    int reader;
    uint32_t reader_pack;
};

#define PACKS_EMPTY ((struct packs){.writer = {.data = -1, .keys = -1}, .reader = -1})

/* Reads the key files, unless the catalog is current. */
MUST_CHECK int packs_load(struct store *store);
/* Forgets the catalog, and whatever was not committed. */
void packs_unload(struct packs *packs);

/* Adds a content from memory. It may stay in a buffer until packs_commit. */
MUST_CHECK int packs_add(struct store *store, uint64_t key, const void *bytes, size_t length);
/* Copies at most `entry->size` bytes from `offset` in a file to the end of the newest pack, and fills in
 * where they are and how many they were. They count only once packs_accept is called with the key set. */
MUST_CHECK int packs_add_range(struct store *store, int fd, uint64_t offset, struct packed *entry);
void packs_accept(struct store *store, const struct packed *entry);
/* Writes what is buffered. A failure means that some of what was added since the last commit is lost. */
MUST_CHECK int packs_commit(struct store *store);
/* Commits, and waits until all packs are on disk. */
MUST_CHECK int packs_sync(struct store *store);

/* A descriptor from which the entry can be read, valid until the next call. It is not to be closed. */
MUST_CHECK int packs_reader(struct store *store, const struct packed *entry);
/* Copies up to `size` bytes between files, sharing blocks where the file system can. Returns how many. */
MUST_CHECK int64_t packs_copy_range(int from, uint64_t from_offset, int to, uint64_t to_offset,
                                    uint64_t size);
/* The catalog goes on listing the pack until packs_unload. */
void packs_remove(struct store *store, uint32_t number);

/* The header's seal sums up the size and times of each file as stile left it. If the sum of what is there now
 * differs, something else has written to a pack or deleted one. Also adds the files' sizes to `bytes`. */
uint64_t packs_measure(const struct store *store, uint64_t *bytes);
