/* A record's changes as text that is safe on a terminal, and as JSON. */
#pragma once

#include "base/json.h"
#include "history/record.h"
#include "workspace/workspace.h"

/* "created", "deleted", "modified" or "mode". */
const char *describe_kind(const struct change *change);
/* Appends a line for each change, and for those past `limit` their number. */
void describe_paths(struct buf *into, const struct workspace *workspace, const struct record *record,
                    size_t limit);
/* Appends the diff. The store must be locked. Returns false if it stopped because `into` grew past `limit`.
 */
bool describe_diff(struct buf *into, const struct workspace *workspace, struct store *store,
                   const struct record *record, size_t limit);
/* A diff is gathered before it is written, so that a slow reader does not hold the store's lock. */
#define DIFF_MAX (256 * MIB)

/* Appends a line with its number, time, state and summary. */
void describe_heading(struct buf *into, const struct record *record);
/* As `stile changes --json` has it. With `store`, which must be locked, it has the diff too. */
json_t *describe_record(const struct workspace *workspace, struct store *store, const struct record *record);
