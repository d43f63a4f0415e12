/* A named session's side of one connection. */
#pragma once

#include <sys/types.h>

#include "session/session.h"

struct served {
    struct session *session;
    const struct policy *policy;
    mode_t umask; /* that its sandboxes have */
};

/* Reads the request, makes the call and sends the result. Shutting the socket down for reading cancels the
 * call. The socket stays the caller's. */
void serve_connection(const struct served *served, int socket);
/* Whether the policy sets or passes this variable, so that no client's value replaces it. */
bool serve_policy_names(const struct policy *policy, const char *variable);
