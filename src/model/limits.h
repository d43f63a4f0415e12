/* What a call may use. Two contracts, kept apart: whole-tree limits are a cgroup's, per-process limits are
 * rlimits with hard equal to soft. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define LIMIT_NONE UINT64_MAX          /* the operator switched this limit off */
#define LIMIT_DEFAULT (UINT64_MAX - 1) /* the operator said nothing */

struct limits {
    /* The whole tree. */
    uint64_t memory, swap; /* bytes; swap is on top of memory */
    uint64_t tasks;
    uint64_t cpu; /* percent of one core */
    /* Each process. */
    uint64_t nofile, cpu_seconds, file_size;
    /* The operator asked for no CPU limit, so it holds only where the controller is to be had: systemd before
     * version 252 does not give it to users. Set by limits_apply_defaults. */
    bool cpu_optional;
};

/* Work of the caller's that is done while systemd is waited for, if it is. `run` may be NULL. */
struct scope_wait_task {
    void (*run)(void *context);
    void *context;
};
#define NO_SCOPE_WAIT_TASK ((struct scope_wait_task){0})
