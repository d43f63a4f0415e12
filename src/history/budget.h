/* Keeps the store within its budget. */
#pragma once

#include "history/state.h"

/* Deletes objects that nothing needs, and then the oldest records, until `wanted` more bytes fit. If they
 * would not fit even without any record, it keeps every record and returns false. */
bool budget_make_room(struct history *history, uint64_t wanted);
/* Deletes objects that nothing needs, and counts the rest. */
void budget_recount(struct history *history);
