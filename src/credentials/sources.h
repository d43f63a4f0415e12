/* Where the secrets come from. A value travels as a descriptor, so that the supervisor never reads one. */
#pragma once

#include "model/broker_config.h"

/* Sets `values[i]` to a file with the value of each secret that is in a variable, or to -1. Then it wipes
 * every variable of this process that holds one of them. It is an error if `passed` (the policy's `env`) has
 * such a variable. No other thread may be running. */
MUST_CHECK int sources_take_variables(const struct broker_config *config, const struct strv *passed,
                                      int *values, struct error *error);
/* Returns a file with the present value of a secret that is in a file, or that a command prints. */
MUST_CHECK int source_open(const struct secret *secret, const struct strv *roots, int cancel_fd,
                           struct error *error);
static inline bool source_is_variable(const struct secret *secret)
{
    return secret->kind == SOURCE_DEFAULT || secret->kind == SOURCE_VARIABLE;
}
/* "the variable NAME", "the file PATH" or "the output of PROGRAM", to be freed. */
char *source_describe(const struct secret *secret);
