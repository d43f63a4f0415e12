/* A call that may change a repository sees a git folder that borrows all its older objects. A local clone or
 * a copy of that folder borrows them too, by a path that only sandboxes have. */
#pragma once

#include "workspace/cleanup.h"
#include "workspace/quarantine.h"

/* Gives such a git folder the objects that it would have had unconfined, from those of CLEANUP_SYNC alone. */
void git_dissociate(struct quarantine *quarantine, const struct cleanup *cleanup, const char *folder);
