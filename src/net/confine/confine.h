/* Takes from a helper everything but the sockets that it will be handed. */
#pragma once

#include <stdbool.h>

#include "net/confine/filter.h"
#include "net/confine/steps.h"

struct confinement {
    uint64_t memory;                 /* that it may still take */
    const struct filter_rule *calls; /* beyond those of filter.c */
    size_t call_count;
    bool without_namespaces;
};

/* For a process with one thread that was started as steps.h says. It closes the namespaces' descriptors.
 * On failure it returns a negative errno, and the step in `failed`. */
MUST_CHECK int confine_helper(const struct confinement *confinement, enum confine_step *failed);
