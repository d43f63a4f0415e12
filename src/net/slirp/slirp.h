/* The slirp4netns process. */
#pragma once

#include <signal.h>

#include "base/strv.h"
#include "net/namespace.h"

#define SLIRP_TAP "tap0"
#define SLIRP_MTU 65520
#define SLIRP_NETWORK "198.18.0.0/24"
#define SLIRP_RESOLVER "198.18.0.3"

struct slirp {
    int pidfd;
    int exit_fd;        /* the helper ends when this closes, as it does if the supervisor dies */
    bool without_names; /* it said that it cannot reach the host's resolver */
};
#define NO_SLIRP ((struct slirp){-1, -1})

/* Finds the helper, and checks that it has every flag that it will be given. `path` is to be freed. */
MUST_CHECK int slirp_find(const struct strv *writable, char **path, struct error *error);
/* Starts it on the tap in `namespace`, and waits until it is confined and ready. After a failure it is dead,
 * unless the error is EOWNERDEAD. */
MUST_CHECK int slirp_start(const char *path, const struct namespace *namespace, struct slirp *slirp,
                           struct error *error);
/* Kills and reaps it. False if its death could not be confirmed. `how` may be NULL. */
bool slirp_stop(struct slirp *slirp, siginfo_t *how);
