/* The seccomp policy of the gate and the broker. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define FILTER_CONDITIONS_MAX 2
#define FILTER_OWN_RULES_MAX 16

/* Only the low 32 bits are compared. The kernel ignores the rest of each argument that is named here. */
struct argument_test {
    unsigned position; /* of the argument, from 1; 0 for no condition */
    uint32_t value;
};

struct filter_rule {
    uint32_t call;
    struct argument_test conditions[FILTER_CONDITIONS_MAX];
};

/* From now on, any system call that is neither in filter.c nor in `own` kills the process. -1 and errno on
 * failure.
 */
int filter_load(const struct filter_rule *own, size_t count);
