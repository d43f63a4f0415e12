/* What the supervisor's files in this folder share. */
#pragma once

#include "sandbox/backend.h"
#include "sandbox/launcher/launcher.h"
#include <stdatomic.h>

struct templates;

struct backend_state {
    struct launcher_settings settings;
    struct peer launcher;
    struct buf system, proc; /* mounts */
    const struct layers *layers;
    atomic_uint sandboxes;
    struct templates *templates; /* NULL unless sandboxes share their scratch space */
};

struct sandbox {
    struct backend_state *state;
    enum sandbox_use use;
    struct peer init;
    uint64_t generation; /* of the host's mounts */
    int root, network, mounts, listener;
    int64_t released;
    bool has_terminal, ended;
};

/* template.c. Any thread may call all but the first two. */

MUST_CHECK int templates_open(struct templates **templates, struct error *error);
/* Accepts NULL. */
void templates_close(struct templates *templates);
/* Changes when the host mounts or unmounts something. */
uint64_t templates_generation(struct templates *templates);
/* Returns a mount namespace with the host's present mounts, the system's, and `skeleton`. To be closed. */
MUST_CHECK int templates_get(struct backend_state *state, const struct buf *skeleton, struct error *error);
/* The folder that holds the shared scratch space, which stays theirs; -1 before there is a template. */
int templates_scratch(struct templates *templates);
/* Has the layers forget what they have looked up, so that they show what the host has added since. */
void templates_refresh_layers(struct templates *templates);
