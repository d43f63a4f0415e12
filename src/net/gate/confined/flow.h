/* Moves one direction of a connection between two non-blocking sockets, with no buffer of its own. */
#pragma once

#include "net/gate/confined/inspect.h"

#define FLOW_PIPES 16

struct pipe {
    int ends[2];
    bool open, lent;
};

/* What all flows of a thread share. A zeroed one is ready. */
struct flow_pool {
    struct pipe pipes[FLOW_PIPES];
    uint8_t *window;
};

enum flow_state {
    FLOW_WAITING, /* for an edge on either socket */
    FLOW_YIELDED, /* it could go on, but others get a turn */
    FLOW_ENDED,   /* end-of-file was passed on, or the receiver takes no more */
    FLOW_RESET,   /* the sender's connection broke */
    FLOW_REFUSED, /* by the inspector */
};

struct flow {
    int from, to;
    const struct flow *reverse;
    struct inspector *inspector; /* borrowed; NULL once there is nothing more to inspect */
    size_t inspected;            /* bytes that have passed it, but are still in `from` */
    struct pipe *pipe;
    size_t piped;
    enum flow_state state;
    bool met_reset; /* on `to`. A socket reports that once, so `reverse` would read a clean end. */
};

/* Moves what it can, and updates `state`. */
void flow_pump(struct flow *flow, struct flow_pool *pool);
/* Whether the sender has sent bytes that have not been handed on. */
bool flow_has_backlog(const struct flow *flow);
void flow_free(struct flow *flow);
