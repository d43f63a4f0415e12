/* The paths that a mediated call has written. They are in a file, for the other stiles that record its
 * changes. */
#pragma once

#include "history/state.h"

/* Leaves a mediated call with only its own changes. Does nothing for another call. */
void writes_narrow(struct history *history, struct open_call *call, bool ending);
void writes_forget(const struct history *history, const struct open_call *call);
