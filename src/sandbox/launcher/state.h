/* What the backends share with the files of this folder. */
#pragma once

#include <stdatomic.h>

#include "sandbox/backend.h"
#include "sandbox/landlock/map.h"
#include "sandbox/launcher/launcher.h"

struct templates;

struct backend_state {
    struct launcher_settings settings;
    struct peer launcher;
    struct buf system, proc; /* mounts */
    const struct layers *layers;
    atomic_uint sandboxes;
    struct templates *templates; /* NULL unless sandboxes share their scratch space */
    /* Without namespaces. */
    struct map_scratch scratch;
    struct listeners *listeners;
};

struct sandbox {
    struct backend_state *state;
    enum sandbox_use use;
    struct peer init;
    uint64_t generation; /* of the host's mounts */
    int root, network, mounts, listener;
    int64_t released;
    bool has_terminal, ended;
    /* Without namespaces. `mounts` is then the listener, which hangs up when no process is left. */
    struct map *map;
    bool has_cgroup; /* or has been told that there is none */
    struct emulation *emulation;
    struct mediator *mediator; /* unless the caller has taken the listener */
};

/* sandbox.c: the parts of a backend that are the same in each. */

/* Starts the launcher. */
MUST_CHECK int backend_open(const struct backend_settings *settings, bool without_namespaces,
                            struct backend_state **state, struct error *error);
void backend_stop(struct backend_state *state);
struct sandbox *sandbox_new(struct backend_state *state, enum sandbox_use use);
/* `layers` are mounts for the runner to make. They and `cgroup` may be NULL. */
void sandbox_send_cgroup(const struct sandbox *sandbox, const struct cgroup_fds *cgroup,
                         const struct buf *layers);
/* Waits for READY, which comes with the two descriptors. */
MUST_CHECK int sandbox_await(struct sandbox *sandbox, int *first, int *second, unsigned *guarantees,
                             struct error *error);
/* Reaps init. Fails with -ECHILD unless every process of the command is gone too. */
MUST_CHECK int sandbox_end(struct sandbox *sandbox, struct error *error);
