/* A mount sticks to a file, not to its name. When the host gives the name to another file, as editors do to
 * save, the running call needs a new cover. */
#pragma once

#include "protect/plan.h"
#include "sandbox/sandbox.h"

/* For an entry whose file is not the one that was covered. Sets its identity to what is covered now, which
 * may be no file. Fails if the call may have kept a way past the new cover, and must end. */
MUST_CHECK int covers_renew(const struct protect_plan *plan, struct protect_entry *entry,
                            struct sandbox *sandbox, bool mediated, struct strv *notes);
