/* What happens once a call's processes are dead, whether its own stile does it or a later one. */
#pragma once

#include "workspace/cleanup.h"

/* Carries out the clean-up and closes the journal. It can be repeated from any point at which it was killed.
 */
MUST_CHECK int protection_settle(const struct workspace *workspace, const struct cleanup *cleanup,
                                 struct journal *journal, struct strv *notes, struct error *error);
