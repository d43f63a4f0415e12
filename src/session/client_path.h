/* A client of a named session may have activated a virtual environment since the session started. */
#pragma once

#include "session/state.h"

/* If `environment` has the client's PATH, that becomes the session's, with each further folder as early as
 * the client's order allows. A note names each of those that has one of the call's programs and is not shown.
 */
void client_path_merge(struct call *call, const char *program, struct strv *environment);
/* Notes the folders outside the view that its other search paths have added. */
void client_path_check_others(const struct call *call, const struct strv *environment);
