/* What happens once a call's processes are dead, whether its own stile does it or a later one. */
#pragma once

#include "workspace/cleanup.h"
#include "workspace/quarantine.h"

/* Lands the git changes of a call that has just ended. */
struct git_step {
    void (*run)(void *context, struct quarantine *quarantine);
    void *context;
};

/* Without `git`, the call's stile was killed. Carries out the clean-up, and closes or finishes the journal.
 * It can be repeated from any point at which it was killed.
 */
MUST_CHECK int protection_settle(const struct workspace *workspace, const struct cleanup *cleanup,
                                 struct journal *journal, const struct git_step *git, struct strv *notes,
                                 struct error *error);
