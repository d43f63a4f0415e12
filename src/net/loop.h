/* An epoll loop. The supervisor's network thread runs one, and the gate another. */
#pragma once

#include <sys/epoll.h>

#include "base/error.h"

#define LOOP_BATCH 256

struct source {
    int fd;
    void (*ready)(void *owner, uint32_t events);
    void *owner;
};

struct loop {
    int fd;
    struct epoll_event batch[LOOP_BATCH];
    int batch_count;
};

MUST_CHECK int loop_open(struct loop *loop, struct error *error);
MUST_CHECK int loop_add(struct loop *loop, struct source *source, uint32_t events, struct error *error);
/* Has an edge-triggered source reported again in a later round, if it is still ready. */
void loop_rearm(struct loop *loop, struct source *source, uint32_t events);
/* Afterwards the source may be freed, even by a handler. Accepts one that was not added. */
void loop_remove(struct loop *loop, struct source *source);
/* Removes the source and closes its descriptor. */
void loop_discard(struct loop *loop, struct source *source);
/* Waits until a source is ready or the deadline has come, and runs the handlers once. */
void loop_turn(struct loop *loop, int64_t deadline);
