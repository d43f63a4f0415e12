/* A transient systemd scope, asked for through the stile-scope helper so that stile itself links no D-Bus. */
#pragma once

#include <stdbool.h>

#include "base/error.h"
#include "base/strv.h"
#include "model/limits.h"

/* The helper's exit statuses. Its one line of output is the detail. */
enum scope_status {
    SCOPE_STARTED,
    SCOPE_MISUSED = 2,
    SCOPE_UNREACHABLE,
    SCOPE_REFUSED,
    SCOPE_NOT_NEEDED,
};

bool systemd_is_running(void);
/* Has this user's service manager move this process into a new scope, which is delegated to it and is
 * collected once it is empty. `unit` may name a unit that holds only this process: if the manager has
 * delegated that one, nothing moves. Returns SCOPE_STARTED, SCOPE_NOT_NEEDED or a negative errno. */
MUST_CHECK int scope_enter(const char *unit, const struct strv *writable,
                           struct scope_wait_task while_waiting, struct error *error);
