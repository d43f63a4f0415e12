/* The supervisor's end of the gate: starts the process, sends it commands, and ends it at its first request
 * that is not permitted. See protocol.h. */
#pragma once

#include "net/context.h"
#include "net/gate/protocol.h"

struct gate;

struct gate_handlers {
    /* Takes a LOOKUP, ATTEMPT or ENDED that gate_request_read has passed. False ends the gate. */
    bool (*request)(void *owner, const struct gate_request *request);
    /* The gate has gone, and its connections with it. It is not restarted. */
    void (*down)(void *owner);
    void *owner;
};

/* The process is killed when the calling thread ends. It confines itself while the caller goes on. */
MUST_CHECK int gate_start(struct net_context *context, const struct gate_handlers *handlers,
                          struct gate **gate, struct error *error);
/* Waits for its report that it is confined. No command is sent before that. After a failure it is dead,
 * unless the error is EOWNERDEAD. */
MUST_CHECK int gate_await_ready(struct gate *gate, struct error *error);

/* Queues a command, and takes over the descriptors that are not -1. It never blocks or calls a handler. */
void gate_send(struct gate *gate, const struct gate_command *command, int first, int second);
/* How many queued commands hold descriptors of the supervisor's. */
size_t gate_unsent_sockets(const struct gate *gate);
/* Sends what is queued, and returns when to call it next (0: no need). Call it before each turn of the loop.
 */
int64_t gate_tick(struct gate *gate);

/* Asks the gate to handle all that the sandbox has sent so far. */
void gate_flush(struct gate *gate);
bool gate_is_flushing(const struct gate *gate);
/* Whether bytes from the sandbox were still waiting to be handed on at the latest flush. */
bool gate_has_backlog(const struct gate *gate);

/* Whether its death could not be confirmed. For any thread. Accepts NULL. */
bool gate_has_fatal_error(const struct gate *gate);
/* Lets it close its connections, and reaps it. False if its death could not be confirmed. Accepts NULL. */
bool gate_close(struct gate *gate);
