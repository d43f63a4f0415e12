/* Keeps the store within its budget. */
#pragma once

#include "history/state.h"

/* What the index and the overlays of staged calls take. Removes the overlays of killed processes first. */
uint64_t budget_overhead(struct history *history);
/* What the copies take that must stay even if every record goes. Releases those that nobody needs first. */
uint64_t budget_needed(struct history *history);
/* Deletes objects that nothing needs, and then the oldest records, until `wanted` more bytes fit. If they
 * would not fit even without any record, it keeps every record and returns false. */
bool budget_make_room(struct history *history, uint64_t wanted);
/* Deletes the packs that are mostly of no use, and counts what is stored. */
void budget_recount(struct history *history);
