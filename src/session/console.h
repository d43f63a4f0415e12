/* The streams and signals of the process that the user started, attached to a command. In a one-shot run that
 * process is the supervisor. In a named session it is the client. */
#pragma once

#include <signal.h>

#include "model/result.h"
#include "sandbox/streams.h"

struct console {
    struct watch watch; /* to be served beside those of streams_start */
    sigset_t before;
    struct streams *streams;
    /* Takes each signal that is meant for the command, SIGSTOP and SIGCONT included. */
    void (*pass)(void *context, int number);
    void *context;
};

/* Catches signals from now on. `streams` and `pass` must be set before the watch is served. */
MUST_CHECK int console_catch_signals(struct console *console, struct error *error);
/* Closes the streams, if any, and lets signals act again. Fails the result if output was lost. */
void console_close(struct console *console, struct result *result);
