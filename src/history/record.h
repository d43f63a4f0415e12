/* What one call changed. The store must be locked. Failures are negative errnos. */
#pragma once

#include "base/buf.h"
#include "history/store.h"
#include "history/version.h"

/* Older records are dropped, whatever the budget. */
#define RECORDS_MAX 1000

/* These values are stored. */
enum record_state {
    RECORD_DONE,
    RECORD_UNDONE,
    RECORD_STAGED,   /* never applied */
    RECORD_REVERTED, /* changes to protected paths, which stile took back */
    RECORD_STATES,
};

enum record_flag {
    RECORD_BACKGROUND = 1 << 0,  /* seen while only background jobs ran */
    RECORD_OVERLAPPED = 1 << 1,  /* another call ran at the same time */
    RECORD_INTERRUPTED = 1 << 2, /* stile was killed, so it runs up to the next scan */
    RECORD_GIT_WRITE = 1 << 3,   /* it may have changed git metadata too, which no record holds */
    RECORD_POWER_CUT = 1 << 4,   /* it stands for the calls whose records a power cut may have lost */
};

struct record {
    uint64_t number;
    enum record_state state;
    unsigned flags;
    uint64_t move;  /* when it was undone, in the store's count */
    uint64_t token; /* of the open call that it was made from, or 0 */
    int64_t time;   /* when the call began, in seconds since 1970 */
    char *call, *summary;
    struct changes changes;
};

const char *record_state_name(enum record_state state);

void record_encode(const struct record *record, struct buf *into);
/* -EBADMSG if it is damaged or of another version. The record is to be freed either way. */
MUST_CHECK int record_decode(const char *bytes, size_t length, struct record *record);
void record_free(struct record *record);
#define AUTO_RECORD AUTO(record_free)

/* A record's file, relative to the store. */
struct record_name {
    char text[32];
};

struct record_name record_name(uint64_t number);
/* Gives it the next number, and drops the record that this makes too old. */
MUST_CHECK int record_take_number(struct store *store, struct record *record);
/* Writes it under any name, in one step. */
MUST_CHECK int record_write(struct store *store, const char *name, const struct record *record);
/* Numbers and writes it. */
MUST_CHECK int record_add(struct store *store, struct record *record);
MUST_CHECK int record_read(const struct store *store, const char *name, struct record *record);
MUST_CHECK int record_load(const struct store *store, uint64_t number, struct record *record);
void record_remove(struct store *store, uint64_t number);
/* The lowest number that may exist. */
uint64_t record_oldest(const struct store *store);
