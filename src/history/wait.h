/* Waiting for the history's locks. Every wait ends: on cancellation, or with an error that names the holder.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/clock.h"
#include "base/error.h"

/* No wait is longer than the first. A call's time limit shortens it, but not below the second, which is also
 * how long a holder may be stopped. */
#define WAIT_LONGEST (60 * SECOND)
#define WAIT_SHORTEST (3 * SECOND)

struct wait_limits {
    int cancel_fd;   /* readable once the caller gave up, or -1 */
    int64_t timeout; /* in microseconds, or 0 */
    bool ending;     /* the call has run and must be recorded, so cancellation leaves WAIT_SHORTEST */
};

#define WAIT_DEFAULT ((struct wait_limits){.cancel_fd = -1})

struct wait {
    struct wait_limits limits;
    const char *path; /* of the store */
    int64_t begun;
    int64_t cancelled, stopped; /* since when the call is cancelled and the holder stopped, or 0 */
    int64_t looked;             /* when the holder was last looked up */
};

bool wait_is_cancelled(int cancel_fd);
/* Call it after each failed try for a lock. It returns 0 to try again, -ECANCELED or -ETIMEDOUT.
 * `held_elsewhere` says that the wait is for another process, and not for a thread that is at work. */
MUST_CHECK int wait_check(struct wait *wait, bool held_elsewhere, struct error *error);
/* Takes the flock on the store's lock file. */
MUST_CHECK int wait_for_flock(struct wait *wait, int fd, struct error *error);
