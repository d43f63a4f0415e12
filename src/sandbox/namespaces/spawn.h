/* Starting a child in new namespaces, and hearing from it. Private to this layer. */
#pragma once

#include "base/error.h"
#include "sandbox/namespaces/child/child.h"

/* How long a killed process may take to die. */
#define DEATH_PATIENCE (10 * SECOND)

struct spawned {
    int pidfd, control;
};

/* Runs `entry` in the new `namespaces`, within the plan's shared ones or else a new user namespace. */
MUST_CHECK int spawn(const struct plan *plan, const struct exec_args *exec_args, uint64_t namespaces,
                     void (*entry)(struct child *), struct spawned *spawned, struct error *error);
/* Waits for READY with exactly `count` descriptors. */
MUST_CHECK int spawn_await(const struct spawned *spawned, int *fds, size_t count, struct error *error);
/* Kills and reaps the child, and closes both descriptors. -ECHILD if its death could not be confirmed. */
MUST_CHECK int spawn_end(struct spawned *spawned, struct error *error);

/* The step, cause and remedy of a failure. */
int explain_failure(const struct failure *failure, struct error *error);
/* The same, for a negative errno. */
int explain_step(enum step step, int negative, struct error *error);

struct sandbox {
    struct spawned init;
    struct exec_args *exec_args;
    size_t packed; /* how much of its memory is in use; past EXEC_ARGS_SIZE once it has run out */
    int root, network;
    int64_t released;
    bool ended;
};
