/* Carries the bytes of the connections that the supervisor has made, and inspects what their clients say. */
#pragma once

#include "net/gate/protocol.h"
#include "net/loop.h"

struct gate_streams;

struct gate_streams *streams_open(struct loop *loop);
/* Takes a CARRY, and takes over its sockets. */
void streams_carry(struct gate_streams *streams, const struct gate_command *command, int client, int server);
/* Whether bytes from the sandbox wait to be handed on. */
bool streams_have_backlog(const struct gate_streams *streams);
/* Ends every connection: with a reset if some of the client's bytes were not delivered. */
void streams_end_all(struct gate_streams *streams);
