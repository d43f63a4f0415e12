/* A workspace's history folder, shared by every stile that works there:
 *
 *   lock       the format's version and a few counters; whoever holds its flock may use all the rest
 *   index      the tree as it was last seen, and the open calls (index.h)
 *   packs/     contents, found by their BLAKE2b hash (objects.h, packs.h)
 *   records/   what each call changed (record.h)
 *   journal    the steps of a restore in progress (journal.h)
 *   stage/     overlays in use
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "history/packs.h"
#include "history/wait.h"

#define STORE_FOLDER "history"
#define RECORDS_FOLDER "records"
#define STAGE_FOLDER "stage"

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
    uint64_t used;       /* bytes in packs and records */
    uint64_t generation; /* changes when the index file is replaced */
    uint32_t counting;   /* `used` is out of date */
    uint32_t phase;      /* enum journal_phase */
    /* Format 1 ends here. */
    uint64_t seal;            /* see packs_measure */
    uint64_t synced_sequence; /* the records up to this one are on disk */
    uint32_t unsynced_pack;   /* the first pack that may not be on disk, or 0 */
    uint32_t unsynced;  /* a call may have run since the store was last synced; itself synced when set */
    uint32_t power_cut; /* the machine went down while `unsynced`, and nobody has made up for it yet */
    uint32_t upgrading; /* contents of format 1 have yet to be moved into packs */
};

struct store {
    char *path;
    uint64_t budget;
    uint64_t reserved; /* of the budget, for the index and the overlays */
    int folder, lock;
    struct store_header header, saved;
    struct packs packs;
    uint64_t owner;  /* names this process to the others */
    bool miscounted; /* `used` must be counted anew: a write failed, or a process was killed while adding */
};

/* Touches nothing. */
void store_init(struct store *store, const char *state, uint64_t budget);
void store_close(struct store *store);
/* Whether this process has the store open, and the folder was not deleted or replaced since. */
bool store_is_open(const struct store *store);
/* Creates the store if need be, waits for the lock and reads the header. A store of format 1 is marked as
 * `upgrading`. */
MUST_CHECK int store_lock(struct store *store, struct wait *wait, struct error *error);
void store_unlock(struct store *store);
/* Writes the header if it changed. */
MUST_CHECK int store_save(struct store *store);
/* The same, and waits until it is on disk. */
MUST_CHECK int store_save_synced(struct store *store);
/* Waits until a file, or the names in a folder, are on disk. A missing one is no failure. */
MUST_CHECK int store_sync_file(int dir, const char *name);
MUST_CHECK int store_sync_fd(int fd);
/* Whether the budget has room for that many more bytes. */
bool store_has_room(const struct store *store, uint64_t bytes);
/* Counts bytes that are about to be written. */
MUST_CHECK int store_count(struct store *store, uint64_t bytes);
/* What a file of this size takes on disk. */
uint64_t store_footprint(uint64_t size);
/* Whether the process with this `owner` still has the store open. */
bool store_owner_lives(const struct store *store, uint64_t owner);
