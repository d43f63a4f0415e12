/* Any thread may call all but the first two. */
#pragma once

#include "sandbox/launcher/state.h"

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
