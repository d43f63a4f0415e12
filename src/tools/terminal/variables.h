/* The exported variables that one `terminal` call leaves to the next. */
#pragma once

#include <pthread.h>

#include "tools/tool.h"

struct kept_variable {
    char *change;    /* NAME=VALUE, or NAME for one that was unset */
    unsigned access; /* of the call that made it: only a call with no more gets it */
};

struct variables {
    pthread_mutex_t lock;
    struct kept_variable *items; /* oldest first */
    size_t count;
};

void variables_init(struct variables *variables);
void variables_free(struct variables *variables);
/* Every change, whoever may get it. */
void variables_list(struct variables *variables, struct strv *changes);
/* Adds the changes that this call may get, and a note on those that it may not. */
void variables_give(struct tool_call *call, struct strv *changes);
/* Keeps the difference between the first and the last listing in a report. Each is NUL-terminated
 * assignments, and then an empty one. The report is untrusted. */
void variables_take(struct tool_call *call, const struct buf *report);
