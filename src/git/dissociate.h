/* A call that may change a repository sees a git folder that borrows all its older objects. A local clone or
 * a copy of that folder borrows them too, by a path that only sandboxes have. */
#pragma once

#include "workspace/cleanup.h"
#include "workspace/quarantine.h"

/* The folder, to be freed, whose list of alternates this path is; or NULL. One in a ".git" is left to
 * git_adopt. */
char *git_borrower_of(const char *path);
/* Gives such a git folder the objects that it would have had unconfined, from git folders that the call saw.
 */
void git_dissociate(struct quarantine *quarantine, const struct cleanup *cleanup, const char *folder);
