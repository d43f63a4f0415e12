/* The one reader of what the gate sends. A pure function. */
#pragma once

#include "net/gate/protocol.h"

/* False unless the bytes are exactly one request that is permitted before, or after, the gate was `ready`.
 * In a request that passes, every field is in range for its kind, and the name is empty or a host name. */
MUST_CHECK bool gate_request_read(const void *bytes, size_t length, bool ready, struct gate_request *request);
