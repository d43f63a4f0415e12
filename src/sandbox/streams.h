/* This process's three streams, connected to a command's.
 *
 * A command never holds a host file, device or terminal: through one it could change the file's mode, reopen
 * it for writing, or type into the caller's shell. Only anonymous pipes are handed over as they are. A
 * terminal is relayed through a pty of the sandbox's own, a small file on standard input is copied, and
 * anything else is relayed through a pipe. */
#pragma once

#include <pthread.h>
#include <sys/types.h>

#include "base/error.h"
#include "model/command.h"
#include "sandbox/tty.h"

#define STREAMS_WATCHES_MAX 4

struct streams;

struct streams_request {
    int root;     /* the sandbox's */
    bool outputs; /* without it only standard input is connected, and not if it is a terminal */
    uid_t uid;    /* the command's */
    gid_t gid;
    pthread_mutex_t *pause; /* held by a thread that needs the terminal for itself */
    bool keys;              /* the command may read the terminal even if that is not its input */
};

MUST_CHECK int streams_open(const struct streams_request *request, struct streams **streams,
                            struct error *error);
/* The command's three descriptors, -1 for the null device, and the first of them that is the pty, or -1. */
const int *streams_inside(const struct streams *streams);
int streams_terminal(const struct streams *streams);
/* Once the command has its descriptors. Gives the watches to serve, ending with NULL. */
struct watch **streams_start(struct streams *streams);
/* After the terminal was resized, or this process was continued or brought to the foreground, and often if it
 * is shared. */
void streams_refresh(struct streams *streams);
/* Before this process stops: passes on what the command has written, and restores the terminal. */
void streams_suspend(struct streams *streams);
const struct tty *streams_tty(const struct streams *streams);
/* Whether Ctrl-C was the last thing typed, and went to the command alone. */
bool streams_passed_interrupt(const struct streams *streams);
/* Passes on what is left, for as long as it takes if `patient`, and restores the terminal. Fails if output
 * was lost for another reason than a reader that left. */
MUST_CHECK int streams_close(struct streams *streams, bool patient, struct error *error);
