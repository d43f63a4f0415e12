/* Copies one stream, in bounded memory, without ever blocking the supervisor. */
#pragma once

#include <pthread.h>

#include "base/macros.h"
#include "model/command.h"
#include "sandbox/echo.h"

#define RELAY_SLACK ECHO_MAX

struct relay {
    struct watch watch;     /* on `from` while the buffer is empty, then on `to` */
    int from, to;           /* both are the relay's own; -1 once it has ended */
    int end_of_file;        /* for a terminal: the character that passes end-of-file on; otherwise -1 */
    pthread_mutex_t *pause; /* nothing moves while another thread holds it; may be NULL */
    char interrupt;         /* for a terminal: its Ctrl-C; otherwise 0 */
    bool saw_interrupt;     /* in what it read last */
    int failure;            /* the errno of a write that failed */
    /* Sees what was read before it is written, with `pause` held. It may add RELAY_SLACK bytes, and returns
     * the new length. May be NULL. */
    size_t (*filter)(void *context, char *bytes, size_t length);
    void *context;
    size_t peeked;    /* what `to` was given, and `from` still has */
    size_t peek_room; /* how much more is passed on that way */
    int spare[2];     /* an empty pipe, through which a named one is peeked at */
    size_t start, length;
    char bytes[64 * KIB + RELAY_SLACK];
};

/* Takes over both descriptors. */
struct relay *relay_new(int from, int to);
/* For a pipe as `to`, and a named pipe or a stream socket as `from`: takes from that only what the pipe's
 * reader has read, so that the next reader finds the rest. That is slower, so it ends after `room` bytes. */
MUST_CHECK int relay_start_peeking(struct relay *relay, size_t room);
/* Once the reader has gone, and has left so many bytes in the pipe. */
void relay_end_peeking(struct relay *relay, size_t unread);
/* Copies what can still be read, waiting for `to` until the deadline (see clock.h). */
void relay_drain(struct relay *relay, int64_t deadline);
/* The same while the writer lives: it also stops copying at the deadline, and the watch stays usable. */
void relay_catch_up(struct relay *relay, int64_t deadline);
/* Accepts NULL. */
void relay_free(struct relay *relay);
