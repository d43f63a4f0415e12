/* Takes from the gate everything but the sockets that it will be handed. */
#pragma once

#include "net/gate/protocol.h"

/* For a process with one thread that was started as protocol.h says. It closes the namespaces' descriptors.
 * On failure it returns a negative errno, and the step in `failed`. */
MUST_CHECK int gate_confine(enum gate_step *failed);
