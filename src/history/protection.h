/* Shows the judge of protected paths what the index knows, and carries out its rulings. */
#pragma once

#include "history/state.h"

/* For the index's `marks`. The context is the workspace. */
bool protection_marks(const void *workspace, const char *path);
/* Whether no call may make this change. */
bool protection_forbids(const struct workspace *workspace, const struct change *change);
/* Updates the findings from the index. */
void protection_publish(struct history *history);
/* Reverts what changed against the rules during a call, and holds it if it can. `own` is NULL for a call
 * whose stile was killed: the operator may have worked since, so then only paths that appeared are taken
 * away. */
MUST_CHECK int protection_enforce(struct history *history, const struct open_call *call,
                                  const struct history_call *own, struct strv *notes, struct error *error);
