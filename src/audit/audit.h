/* A workspace's audit trail: JSON Lines in a keyed hash chain. docs/audit.md has the format. */
#pragma once

#include <stdint.h>

#include "base/error.h"
#include "base/json.h"

#define AUDIT_BUDGET_DEFAULT (64 * MIB)
#define AUDIT_BUDGET_MIN (64 * KIB)

struct audit;

/* Opens the trail in the workspace's state folder, or starts one. `budget` bounds its size in bytes; 0 and
 * LIMIT_DEFAULT stand for the default. The cost does not depend on the number of records. */
MUST_CHECK int audit_open(const char *state, uint64_t budget, struct audit **audit, struct error *error);

/* Adds one record: the fields of the object `details` (borrowed; may be NULL), with secrets redacted and long
 * values shortened. Any number of threads and processes may append at once. On success the kernel has the
 * record, though the disk may not yet. The trail's own fields are version, seq, time, session, event, prev
 * and mac: a detail with such a name gets a leading underscore. */
MUST_CHECK int audit_append(struct audit *audit, const char *event, const json_t *details,
                            struct error *error);

/* Accepts NULL. */
void audit_close(struct audit *audit);
