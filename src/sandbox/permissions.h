/* Giving one thread of the supervisor a command's file permissions, while it acts for a file tool. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

struct permissions;

/* Gives NULL where the thread has no more than those already. */
MUST_CHECK int permissions_lower(uid_t uid, gid_t gid, struct permissions **saved, struct error *error);
/* Accepts NULL. */
void permissions_restore(struct permissions *saved);
