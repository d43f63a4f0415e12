/* --stage: a call that may write runs on an overlay, and its changes land only once the operator has seen
 * them. For such a call, stage_begin and stage_finish take the place of undo_before and undo_after. */
#pragma once

#include "model/view.h"
#include "session/session.h"
#include "session/undo.h"

struct stage;

/* Why such a call cannot be staged and must be denied, or NULL. */
const char *stage_refusal(bool background, bool git_write);
/* Makes the checkpoint and the overlay's folders. If it fails, the call must not run. */
MUST_CHECK int stage_begin(struct undo *undo, struct history_request request, struct stage **stage,
                           struct error *error);
/* Adds a VIEW_OVERLAY for each of the workspace's writable folders. */
void stage_add_view(const struct stage *stage, struct view *view);
/* Once the call's processes are dead and its view is gone; also if it never started. Frees the stage.
 * Unless nothing changed, asks the caller and applies or discards. With nobody to ask, the changes are kept
 * for `stile changes` and `stile redo`. Fills the result as undo_after does, and the field "staged". If
 * changes did not land, a status of ok becomes denied, cancelled or failed. */
void stage_finish(struct stage *stage, const struct caller *caller, struct result *result);
