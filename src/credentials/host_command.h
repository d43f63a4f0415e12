/* Runs one of the operator's programs on the host, where nothing that a call wrote has a say. */
#pragma once

#include "base/error.h"
#include "base/strv.h"

#define HOST_COMMAND_SECONDS 60

/* It starts in the root directory, without input, and without the variables or parts of PATH that lead into
 * `roots`. A program, interpreter or argument that does is refused. What it prints as errors is dropped,
 * since that may quote a secret.
 *
 * Returns its exit status, and in `output` a file with what it printed. `cancel_fd` may be -1. */
MUST_CHECK int host_command_run(const struct strv *words, const struct strv *roots, int cancel_fd,
                                int *output, struct error *error);
