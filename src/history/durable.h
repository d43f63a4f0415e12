/* What a power cut or a damaged file may take from the store, and how that is noticed and made up for.
 *
 * Copies of work that no call made reach the disk before a call runs. What calls themselves write, and their
 * records, are left to the kernel until the session ends, like the files in the workspace; until then the
 * header says so, on disk. Whoever finds that mark after a reboot records all content that the tree has lost
 * since the last index that survived. */
#pragma once

#include "history/state.h"

/* Waits until the packs, the records and the index are on disk. A negative errno on failure. */
MUST_CHECK int durable_sync(struct history *history);
/* Before a call runs. `copied` says that its checkpoint stored new content. */
MUST_CHECK int durable_before_call(struct history *history, bool copied, struct error *error);
/* At the end of a session: syncs, and takes the mark away. */
void durable_finish(struct history *history);
/* Before the first refresh after a power cut: notes the records that were lost, and opens a call that is
 * credited with what that refresh finds. */
void durable_after_power_cut(struct history *history);
/* If the packs are not as stile left them, finds the files whose copies are lost, for the next refresh to
 * copy again. Returns whether there are any, or -ECANCELED. */
MUST_CHECK int durable_find_damage(struct history *history);
