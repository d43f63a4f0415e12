/* The filter for a command without namespaces. It only takes away from what sandbox/launcher/system_calls.h
 * allows. The launcher has this too, so it uses no malloc. */
#pragma once

#include "model/pass_mark.h"
#include "sandbox/mediator/calls.h"

/* NULL if it is none of them. */
const struct trapped_call *emulated_call_find(const struct seccomp_data *data);
/* Returns the program's length. */
unsigned short emulated_filter_write(struct sock_filter code[static TRAP_FILTER_MAX], int landlock_abi,
                                     bool listings);
