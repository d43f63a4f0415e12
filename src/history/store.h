/* A workspace's history folder, shared by every stile that works there:
 *
 *   lock       the format's version and a few counters; whoever holds its flock may use all the rest
 *   index      the tree as it was last seen, and the open calls (index.h)
 *   objects/   contents, named by their BLAKE2b hash (objects.h)
 *   records/   what each call changed (record.h)
 *   journal    the steps of a restore in progress (journal.h)
 *   stage/     overlays in use
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

#define STORE_FOLDER "history"

enum journal_phase {
    JOURNAL_NONE,
    JOURNAL_FORWARD,
    JOURNAL_BACKWARD,
};

/* Small and overwritten in place, so that neither a kill nor a full disk can tear it. */
struct store_header {
    char format[16];
    char boot[40];       /* the last boot that used the store */
    uint64_t sequence;   /* the last record number */
    uint64_t moves;      /* counts undos, to give redo its order */
    uint64_t used;       /* bytes in objects and records */
    uint64_t generation; /* changes when the index file is replaced */
    uint32_t counting;   /* `used` is out of date */
    uint32_t phase;      /* enum journal_phase */
};

struct store {
    char *path;
    uint64_t budget;
    int folder, lock, objects;
    struct store_header header, saved;
    uint64_t owner;  /* names this process to the others */
    bool rebooted;   /* the lock was last held before a reboot, which may have lost recent objects */
    bool miscounted; /* the lock was last held by a process that was killed while adding */
    bool no_clones;
};

/* Touches nothing. */
void store_init(struct store *store, const char *state, uint64_t budget);
void store_close(struct store *store);
/* Creates the store if need be, waits for the lock and reads the header. */
MUST_CHECK int store_lock(struct store *store, struct error *error);
void store_unlock(struct store *store);
/* Writes the header if it changed. */
MUST_CHECK int store_save(struct store *store);
/* Counts bytes that are about to be written. */
MUST_CHECK int store_count(struct store *store, uint64_t size);
/* What a file of this size takes on disk. */
uint64_t store_footprint(uint64_t size);
/* Whether the process with this `owner` still has the store open. */
bool store_owner_lives(const struct store *store, uint64_t owner);
