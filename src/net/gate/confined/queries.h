/* Reads the sandbox's DNS queries, has the supervisor decide on each name, and writes the replies. */
#pragma once

#include "net/gate/protocol.h"
#include "net/loop.h"

struct queries;

struct queries *queries_open(struct loop *loop);
/* Takes over a bound UDP socket, or a connected one, which it closes when its peer does. */
MUST_CHECK int queries_serve(struct queries *queries, int socket, struct error *error);
/* Takes an ANSWER, NO_SUCH_NAME or NO_ANSWER. */
void queries_answer(struct queries *queries, const struct gate_command *command);
