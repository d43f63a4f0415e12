#pragma once

#include "net/gate/protocol.h"

/* Sends the supervisor a request, and waits for room if need be. A failure means that the supervisor has
 * closed its end, which the main loop sees next. */
static inline void tell_supervisor(const struct gate_request *request)
{
    send(HELPER_CONTROL_FD, request, sizeof *request, MSG_NOSIGNAL);
}
