/* The file that bash reads before a `terminal` script, so that it reports its folder and its variables. */
#pragma once

#include "tools/terminal/directory.h"
#include "tools/terminal/exports.h"

struct startup_request {
    const char *script;
    struct tracker *tracker; /* NULL if its folder is not to be followed */
    struct exports exports;
    const char *operators; /* the operator's own BASH_ENV, or NULL */
};

/* Returns the shell's standard input, and adds to its environment; or -ENOENT if the script needs no such
 * file. */
MUST_CHECK int startup_open(const struct startup_request *request, struct strv *environment);
/* Once the shell is dead: what it reported of its variables, as variables_take wants it. False if that is too
 * much. */
bool startup_read_report(int input, struct buf *report);
