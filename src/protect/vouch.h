/* Whether a version of a protected file is the user's own, and so may be put on the host unasked. */
#pragma once

#include "protect/held.h"

bool vouch_is_users_own(const struct workspace *workspace, const char *path,
                        const struct held_version *version);
/* The same, by the history alone: not one that only stood on the host. */
bool vouch_is_in_history(const struct workspace *workspace, const char *path,
                         const struct held_version *version);
/* Whether a call without the mediator, not yet cleared up after, could have put the host's file there. */
bool vouch_may_be_planted(const struct workspace *workspace, const char *path);
/* The host has this version now, and stile is about to replace it unasked. It stays the user's own. */
void vouch_remember(const struct workspace *workspace, const char *path, const struct held_version *version);
