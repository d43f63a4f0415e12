/* stile obeys the user's policy file and runs its own helpers unconfined, so no call may be able to change
 * them.
 */
#pragma once

#include "base/error.h"
#include "policy/policy.h"
#include "workspace/workspace.h"

/* Fails if the default policy `file` lies in a root, or behind a symlink in one. The mode and the writable
 * paths do not matter: an earlier call may have written the file, and with it those very settings. */
MUST_CHECK int trusted_check_policy(const struct policy *policy, const char *file, struct error *error);
/* Fails if a call under this policy could replace stile, a helper, or a symlink on the way to one. */
MUST_CHECK int trusted_check_programs(const struct policy *policy, const struct workspace *workspace,
                                      struct error *error);
