/* Takes the pty's echo out of its output, where the caller's terminal has echoed the line already. The pty's
 * echo stays on, since a command could not be seen to turn it off otherwise.
 *
 * The kernel echoes on a thread of its own, late and in pieces, so this goes by the bytes and not by when
 * they come. Only output that comes first and is the whole of a typed line is dropped. If in doubt, a line is
 * shown twice. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/buf.h"

#define ECHO_MAX (16 * KIB)

struct echo {
    struct buf expected;
    size_t held; /* how much of that has come; it is less than a line */
};

/* With `carets`, control characters come back as ^A does. */
void echo_expect(struct echo *echo, const char *typed, size_t length, bool carets);
/* Returns the output's new length. `output` must have room for ECHO_MAX more bytes. */
size_t echo_drop(struct echo *echo, char *output, size_t length);
