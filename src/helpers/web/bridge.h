/* libcurl 7.88 calls connect even on a socket that it is told is connected. So it gets something to connect
 * to: an abstract unix socket in the helper's own network namespace, which a thread joins to the tool's
 * stream. */
#pragma once

#include <pthread.h>
#include <stdbool.h>

#include "base/macros.h"

/* A zeroed one is closed. */
struct bridge {
    bool open;
    int listener, stream;
    pthread_t thread;
    char name[16]; /* without the leading NUL */
};

/* Serves one connection. Takes over `stream`, which is non-blocking. */
MUST_CHECK int bridge_open(struct bridge *bridge, int stream);
/* Call it once libcurl has closed its side. */
void bridge_close(struct bridge *bridge);
