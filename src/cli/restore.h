/* What `stile changes`, `undo` and `redo` share. */
#pragma once

#include "cli/options.h"
#include "history/history.h"

/* The request was understood, but there is no such checkpoint, a file was edited since, or no path could
 * be restored. */
#define EXIT_NOT_DONE 1

struct history_command {
    struct policy policy;
    struct strv operands;
    struct workspace workspace;
    struct history *history;
    const char *name; /* the ID that was given, or NULL */
};

/* Reads the flags and at most one ID, and opens the history. Returns as options_parse does. */
MUST_CHECK int history_command_open(const struct options *options, int argc, char **argv,
                                    struct history_command *command);
void history_command_close(struct history_command *command);
#define AUTO_HISTORY_COMMAND AUTO(history_command_close)

/* Prints each note, and then the failure if `result` is one. Returns the exit status. */
int history_command_status(int result, const struct strv *notes, const struct error *error);
/* All of `stile undo` or `stile redo`. */
int restore_command(const char *help, bool forward, int argc, char **argv);
