/* Reading and verifying a trail. Neither changes it, and writers may go on meanwhile. */
#pragma once

#include <stdint.h>

#include "audit/chain.h"
#include "base/json.h"

#define AUDIT_FAULTS_MAX 20

/* Takes each line, with its newline, oldest first. A line that is not `authentic` can hold anything. */
struct audit_reader {
    void (*line)(void *context, const char *line, size_t length, bool authentic);
    void *context;
};

struct audit_verdict {
    uint64_t records;     /* the authentic ones */
    uint64_t first, last; /* the numbers that the trail should span */
    struct mac mac;       /* of the last record */
    bool unfinished;      /* it ends in part of a line that no writer had yet reported as written */
    /* Objects with `record` (a number; 0 for the trail as a whole), `fault` and `message`, in order. It holds
     * the first AUDIT_FAULTS_MAX, and is empty if the trail is intact. To be released. */
    json_t *faults;
};

/* Fails only if the files cannot be read; a workspace without a trail has an intact, empty one. `reader` may
 * be NULL. */
MUST_CHECK int audit_read(const char *state, const struct audit_reader *reader, struct audit_verdict *verdict,
                          struct error *error);
