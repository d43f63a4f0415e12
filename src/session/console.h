/* The streams and signals of the process that the user started, attached to a command. In a one-shot run that
 * process is the supervisor. In a named session it is the client. */
#pragma once

#include <signal.h>
#include <time.h>

#include "model/result.h"
#include "sandbox/streams.h"

struct console {
    struct watch watch; /* to be served beside those of streams_start */
    sigset_t before;
    struct streams *streams;
    /* Takes each signal that is meant for the command, as sandbox_signal does. */
    void (*pass)(void *context, int number);
    bool (*is_needed)(void *context); /* see suspend.h */
    void *context;

    bool asked;       /* SIGTSTP was passed on, so whoever sent it has told the rest of the job */
    bool suspended;   /* the command waits for SIGCONT */
    bool behind;      /* it was continued in the background, without its terminal */
    bool interrupted; /* the terminal has sent SIGINT */
    bool ticking;
    timer_t tick;
};

/* Catches signals from now on. `streams` and the two functions must be set before the watch is served. */
MUST_CHECK int console_catch_signals(struct console *console, struct error *error);
/* Once the command has its descriptors. Gives the streams' watches, ending with NULL. */
struct watch **console_start(struct console *console);
/* The command has stopped on this signal. This process does the same, and returns when it is continued. */
void console_command_stopped(struct console *console, int number);
/* Closes the streams, if any, and lets signals act again. Fails the result if output was lost. */
void console_close(struct console *console, struct result *result);
