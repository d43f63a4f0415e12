/* What a session's sandboxes have in common: a user and a network namespace, and scratch space. Descriptors
 * alone keep them alive. */
#pragma once

#include "base/error.h"
#include "sandbox/namespaces/plan.h"

struct shared_namespaces {
    int user, mount, network;
    int scratch; /* holds a folder for each MOUNT_SHARED name */
};

/* Uses the plan's identity and scratch size. */
MUST_CHECK int shared_namespaces_open(const struct plan *plan, struct shared_namespaces **shared,
                                      struct error *error);
/* Accepts NULL. */
void shared_namespaces_close(struct shared_namespaces *shared);
