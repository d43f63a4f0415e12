/* Copies one stream, in bounded memory, without ever blocking the supervisor. */
#pragma once

#include <pthread.h>

#include "base/macros.h"
#include "model/command.h"

struct relay {
    struct watch watch;     /* on `from` while the buffer is empty, then on `to` */
    int from, to;           /* both are the relay's own; -1 once it has ended */
    int end_of_file;        /* for a terminal: the character that passes end-of-file on; otherwise -1 */
    pthread_mutex_t *pause; /* nothing moves while another thread holds it; may be NULL */
    char interrupt;         /* for a terminal: its Ctrl-C; otherwise 0 */
    bool saw_interrupt;     /* in what it read last */
    int failure;            /* the errno of a write that failed */
    /* Around each time that its watch is served. Either may be NULL. */
    void (*before)(void *context), (*after)(void *context);
    void *context;
    size_t start, length;
    char bytes[64 * KIB];
};

/* Takes over both descriptors. */
struct relay *relay_new(int from, int to);
/* Copies what can still be read, waiting for `to` until the deadline (see clock.h). */
void relay_drain(struct relay *relay, int64_t deadline);
/* The same while the writer lives: it also stops copying at the deadline, and the watch stays usable. */
void relay_catch_up(struct relay *relay, int64_t deadline);
/* For one whose buffer is empty: drops these bytes if they are the next that can be read. */
void relay_skip(struct relay *relay, const char *bytes, size_t length);
/* Accepts NULL. */
void relay_free(struct relay *relay);
