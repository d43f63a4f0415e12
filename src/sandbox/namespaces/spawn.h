/* Starting a child in new namespaces, and hearing from it. Private to this layer. */
#pragma once

#include "sandbox/backend.h"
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
MUST_CHECK int spawn_await(const struct spawned *spawned, int *fds, size_t count, unsigned *guarantees,
                           struct error *error);
/* Kills and reaps the child, and closes both descriptors. -ECHILD if its death could not be confirmed. */
MUST_CHECK int spawn_end(struct spawned *spawned, struct error *error);

/* The step, cause and remedy of a failure. */
int explain_failure(const struct failure *failure, struct error *error);
/* The same, for a negative errno. */
int explain_step(enum step step, int negative, struct error *error);

struct sandbox {
    struct spawned init;
    enum sandbox_use use;
    bool shared;
    struct exec_args *exec_args;
    size_t packed; /* how much of its memory is in use; past EXEC_ARGS_SIZE once it has run out */
    int root, network;
    int64_t released;
    bool ended;
};

/* Starts building. This and the next two return at once, so that the caller works while the sandbox does. */
MUST_CHECK int sandbox_start(const struct plan *plan, struct sandbox **sandbox, struct error *error);
/* Adds to the view. The mounts are copied. The view has two parts, one on each side of sandbox_admit, and
 * `last` ends a part. */
MUST_CHECK int sandbox_mount(struct sandbox *sandbox, const struct mounts *mounts, bool last,
                             struct error *error);
/* `cgroup_fds` is NULL for a sandbox without a cgroup. A failure shows in sandbox_await. */
void sandbox_admit(struct sandbox *sandbox, const struct cgroup_fds *cgroup_fds);
/* Returns once every step has reported success. */
MUST_CHECK int sandbox_await(struct sandbox *sandbox, unsigned *guarantees, struct error *error);
