/* What the broker sends to the supervisor. It never waits for the supervisor, which may be asking the
 * operator. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/queue.h>

#include "net/broker/protocol.h"

/* A connection's question. A zeroed one is not waiting. */
struct waiter {
    LIST_ENTRY(waiter) link;
    uint32_t number;
    void (*answered)(void *owner, const char *refusal); /* NULL for GO */
    void *owner;
};

struct channel {
    STAILQ_HEAD(, unsent_request) unsent;
    size_t unsent_count;
    LIST_HEAD(, waiter) waiters;
    uint32_t last_number;
};

/* The texts may be NULL. They are cut to fit, and what is not printable ASCII becomes '?'. */
struct message {
    enum broker_request_kind kind;
    size_t index;
    const char *text, *more;
    unsigned flags;
    uint32_t number;
};

void channel_open(struct channel *channel);
void channel_tell(struct channel *channel, struct message message);
void channel_ask(struct channel *channel, struct waiter *waiter, struct message message);
/* Accepts one that is not waiting. */
void channel_forget(struct waiter *waiter);
void channel_answer(struct channel *channel, const struct broker_command *command);
/* Sends what it can. Call it when the socket has room again. */
void channel_flush(struct channel *channel);
