/* The operator's way into running agents. Its socket lies in the state directory, where no command sees it.
 * It speaks as the shell's does: see helpers/shell/protocol.h. */
#pragma once

#include "workspace/workspace.h"

#define CONTROL_SOCKET_NAME "control"
/* A request's first letter. A host or an absolute path follows. */
#define CONTROL_ALLOW_HOST 'h'
#define CONTROL_ALLOW_PATH 'p'

/* Sends the request to each agent that runs in the workspace, and returns how many there are. */
MUST_CHECK int control_send(const struct workspace *workspace, char kind, const char *text,
                            struct error *error);
