/* Which of the caller's global git settings are copied. */
#pragma once

#include "git/config.h"

/* Whatever its value. */
bool git_kept_by_name(const char *name);
/* Those, and the ones whose value is plain enough. */
bool git_kept_as_it_is(const struct git_setting *setting);
/* Without what looks like a secret in its value. */
bool git_kept_screened(const char *name);
