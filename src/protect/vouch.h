/* Whether a version of a protected file is the user's own, and so may be put on the host unasked. */
#pragma once

#include "protect/held.h"

bool vouch_is_users_own(const struct workspace *workspace, const char *path,
                        const struct held_version *version);
/* The host has this version now, and stile is about to replace it unasked. It stays the user's own. */
void vouch_remember(const struct workspace *workspace, const char *path, const struct held_version *version);
