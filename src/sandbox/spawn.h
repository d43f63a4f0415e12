/* Starting a child in new namespaces, and hearing from it. Private to this layer. */
#pragma once

#include "base/error.h"
#include "sandbox/child/child.h"

/* How long a killed process may take to die. */
#define DEATH_PATIENCE (10 * SECOND)

struct spawned {
    int pidfd, control;
};

/* Runs `entry` in the new `namespaces`, within the plan's shared ones or else a new user namespace. */
MUST_CHECK int spawn(const struct plan *plan, const struct order *order, uint64_t namespaces,
                     void (*entry)(struct child *), struct spawned *spawned, struct error *error);
/* Waits for READY with exactly `count` descriptors. */
MUST_CHECK int spawn_await(const struct spawned *spawned, const struct plan *plan, int *fds, size_t count,
                           struct error *error);
/* Kills and reaps the child, and closes both descriptors. -ECHILD if its death could not be confirmed. */
MUST_CHECK int spawn_end(struct spawned *spawned, struct error *error);

/* The step, cause and remedy of a FAILED message. `plan` may be NULL once the mounts are made. */
int explain_failure(const struct message *failure, const struct plan *plan, struct error *error);

struct sandbox {
    struct spawned init;
    const struct plan *plan;
    struct order *order;
    int root, network;
    int64_t released;
    bool ended;
};
