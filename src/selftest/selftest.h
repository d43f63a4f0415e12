/* Tries each promise from inside the real sandbox, and each probe again where it must succeed. */
#pragma once

#include "base/error.h"
#include "policy/policy.h"

/* A zeroed finding is a failure. */
enum standing {
    STANDING_FAILED,   /* the probe succeeded, or could not be run */
    STANDING_HELD,     /* the probe failed, and its control succeeded */
    STANDING_WAIVED,   /* the policy takes the promise back */
    STANDING_UNPROVEN, /* the probe's control failed too, or there was nothing to aim at */
    STANDING_COUNT,
};

struct finding {
    const char *name;
    char *promise; /* completes "A command cannot ..." */
    enum standing standing;
    char *detail;
    const char *control; /* "unconfined", "allowed", or NULL where state is inspected */
};

struct selftest {
    struct finding *findings;
    size_t count;
    struct strv notes;
};

/* Fills the zeroed report. Fails if the canaries cannot be made or removed, or with -EINTR if a signal came
 * (`stop_fd` is readable between calls, or `*signal` is set). It borrows the standard streams meanwhile. */
MUST_CHECK int selftest_run(const struct policy *policy, int stop_fd, struct selftest *report, int *signal,
                            struct error *error);
void selftest_free(struct selftest *report);
