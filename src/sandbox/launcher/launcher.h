/* The supervisor's side of the launcher and of the children that it clones. Private to this folder. */
#pragma once

#include "base/error.h"
#include "sandbox/launcher/protocol.h"

/* A child of the supervisor's, and the socket to it. */
struct peer {
    int pidfd; /* -1 until the launcher has said STARTED */
    int control;
    bool is_subreaper; /* killing it would leave its command running */
};

/* Returns at once. A failure in the launcher shows when a child is awaited. */
MUST_CHECK int launcher_start(struct launcher_settings *settings, struct peer *launcher, struct error *error);
/* Call it once, before the first child is asked for. It may wait for the launcher. */
MUST_CHECK int launcher_map_ids(const struct launcher_settings *settings, struct peer *launcher,
                                struct error *error);
/* Asks for a child, from any thread, and returns at once. `template` is a mount namespace, or -1. */
MUST_CHECK int launcher_clone(const struct peer *launcher, struct start start, int template,
                              struct peer *child, struct error *error);

/* `payload` may be NULL. After a failure the peer meets end-of-file, and peer_await tells why. */
int peer_send(const struct peer *peer, struct message message, const struct buf *payload, const int *fds,
              size_t count);
/* Waits for READY with exactly `count` descriptors. `guarantees` may be NULL. */
MUST_CHECK int peer_await(struct peer *peer, const struct peer *launcher, int *fds, size_t count,
                          unsigned *guarantees, struct error *error);
/* A child may say much before the launcher has said that it was started. Call this while it waits for an
 * order.
 */
MUST_CHECK int peer_await_pidfd(struct peer *peer, const struct peer *launcher, struct error *error);
/* Kills and reaps the process, and closes both descriptors. -ECHILD if its death could not be confirmed. */
MUST_CHECK int peer_end(struct peer *peer, struct error *error);

/* The step, cause and remedy of a failure. */
int explain_failure(const struct failure *failure, struct error *error);
/* The same, for a negative errno. */
int explain_step(enum step step, int negative, struct error *error);
