/* The filter for a command without namespaces. It only takes away from what sandbox/launcher/system_calls.h
 * allows. The launcher has this too, so it uses no malloc. */
#pragma once

#include "sandbox/mediator/calls.h"

/* In the sixth argument, it lets a call that the mediator would let go on anyway go straight to the kernel.
 * It is no secret. */
#define PASS_MARK 0x5713e0a7U

/* NULL if it is none of them. */
const struct trapped_call *emulated_call_find(const struct seccomp_data *data);
/* Returns the program's length. */
unsigned short emulated_filter_write(struct sock_filter code[static TRAP_FILTER_MAX], int landlock_abi);
