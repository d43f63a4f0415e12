/* What the gate and the broker have in common: how they are started, and how they confine themselves. */
#pragma once

#include <stdint.h>

#include "base/macros.h"

/* The descriptors that each starts with. The namespaces are the sandbox's for the gate, and empty ones for
 * the broker. */
enum {
    HELPER_CONTROL_FD = 3,
    HELPER_USER_FD,
    HELPER_NET_FD,
    HELPER_FD_COUNT
};

/* As its only argument: the two namespaces are missing, and Landlock takes their place. */
#define HELPER_WITHOUT_NAMESPACES "--without-namespaces"

enum confine_step {
    CONFINE_PREPARE,
    CONFINE_MEMORY,
    CONFINE_NETWORK,
    CONFINE_FILES,
    CONFINE_CAPABILITIES,
    CONFINE_NO_NEW_PRIVS,
    CONFINE_DUMPABLE,
    CONFINE_PARENT,
    CONFINE_FILTER,
    CONFINE_STEP_COUNT
};

/* The broker's first message. `code` is 0 if it is confined, and otherwise the errno of the step. */
struct helper_report {
    uint32_t step, code;
};

/* To follow "it cannot". */
static inline const char *confine_step_name(enum confine_step step)
{
    static const char *const names[CONFINE_STEP_COUNT] = {
        [CONFINE_PREPARE] = "prepare its event loop",     [CONFINE_MEMORY] = "limit its memory",
        [CONFINE_NETWORK] = "leave the host's network",   [CONFINE_FILES] = "leave the host's file system",
        [CONFINE_CAPABILITIES] = "drop its capabilities", [CONFINE_NO_NEW_PRIVS] = "set no_new_privs",
        [CONFINE_DUMPABLE] = "make itself undumpable",    [CONFINE_PARENT] = "arrange to die with stile",
        [CONFINE_FILTER] = "load its seccomp filter",
    };
    return names[step];
}
