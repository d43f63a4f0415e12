/* The trail's files, for its writer and its reader.
 *
 * `key` is the secret. Records are in segments, each named after its first record's number. Every record ends
 * with the MAC of the one before and then its own. `head` says where the chain starts and ends, under a MAC
 * too, so that neither end can be cut off unseen; its flock guards all the files. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buf.h"
#include "base/error.h"

#define CHAIN_FOLDER "audit"
#define CHAIN_KEY_SIZE 32
#define CHAIN_MAC_DIGITS 32
#define CHAIN_RECORD_MAX (4 * MIB)

struct mac {
    char digits[CHAIN_MAC_DIGITS + 1];
};

struct chain_key {
    unsigned char bytes[CHAIN_KEY_SIZE];
};

struct chain_head {
    uint64_t first, last;   /* record numbers; `last` is `first` - 1 while there are none */
    uint64_t segment, size; /* the segment being written, and its length in bytes */
    struct mac mac;         /* of the last record */
};

/* A record's place in the chain. */
struct chain_link {
    uint64_t number;
    struct mac previous, mac;
};

struct segments {
    uint64_t *starts; /* ascending; to be freed */
    size_t count;
};

struct segment_name {
    char text[32];
};

/* LOCK_SH or LOCK_EX. Gives up after some seconds, since the holder may be a stopped process. */
MUST_CHECK int chain_lock(int head_fd, int kind);
/* Both give -EBADMSG for a file that is damaged, and the head -EPROTONOSUPPORT for another version. */
MUST_CHECK int chain_read_key(int folder, struct chain_key *key);
MUST_CHECK int chain_read_head(int head_fd, const struct chain_key *key, struct chain_head *head);
MUST_CHECK int chain_write_head(int head_fd, const struct chain_key *key, const struct chain_head *head);

/* Makes the line that follows `head` from `fields`, which are members of a JSON object. */
void chain_seal(const struct chain_key *key, const struct chain_head *head, const struct buf *fields,
                struct buf *line, struct mac *mac);
/* Whether the line, with its newline, is one that chain_seal made with this key. */
bool chain_check(const struct chain_key *key, const char *line, size_t length, struct chain_link *link);

/* A number with leading zeros and no NUL. printf would take a tenth of an append's time. */
void chain_put_digits(char *at, size_t width, uint64_t number);

struct segment_name segment_name(uint64_t start);
MUST_CHECK int segments_list(int folder, struct segments *segments);
