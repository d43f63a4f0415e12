/* Brings a call's git changes from its private folder to the real one. */
#pragma once

#include "workspace/cleanup.h"
#include "workspace/quarantine.h"

/* For the git folder at position `unit` of CLEANUP_SYNC. What does not land is kept, and reported. */
void git_sync(struct quarantine *quarantine, const struct cleanup *cleanup, size_t unit, const char *place);
