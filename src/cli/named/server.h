/* The process that keeps a named session. */
#pragma once

#include "base/clock.h"
#include "base/error.h"
#include "policy/policy.h"

#define SESSION_IDLE_DEFAULT (3600 * SECOND)

/* Starts it in the background, and returns once it accepts calls. After a failure nothing is left of it. It
 * ends on SIGTERM, or after `idle` microseconds without a call or a job (0: never). To be called before any
 * thread starts. */
MUST_CHECK int server_start(const char *name, const struct policy *policy, int64_t idle, struct error *error);
/* Cancels its calls and jobs, and returns once it has ended. */
MUST_CHECK int server_stop(const char *name, struct error *error);
