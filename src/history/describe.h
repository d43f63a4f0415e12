/* A record's changes as text that is safe on a terminal. */
#pragma once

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
