/* Takes the protected files that appeared during a call off the host, and holds them. */
#pragma once

#include "workspace/quarantine.h"

/* Like quarantine_evict, which gets only what cannot be held. */
void planted_take(struct quarantine *quarantine, int parent, const char *path,
                  const struct identity *identity, const char *why);
/* Puts back those that are the user's own, and adds the note for the rest. */
void planted_offer(struct quarantine *quarantine);
