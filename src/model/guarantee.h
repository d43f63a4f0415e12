/* What holds for a command. Whoever applies one reports it, and a result's `enforced` lists those reports. */
#pragma once

#include "base/strv.h"

/* Bits of a set. */
enum guarantee {
    GUARANTEE_USER_NAMESPACE = 1 << 0,
    GUARANTEE_MOUNT_NAMESPACE = 1 << 1,
    GUARANTEE_PID_NAMESPACE = 1 << 2,
    GUARANTEE_IPC_NAMESPACE = 1 << 3,
    GUARANTEE_UTS_NAMESPACE = 1 << 4,
    GUARANTEE_NETWORK_NAMESPACE = 1 << 5,
    GUARANTEE_CGROUP_NAMESPACE = 1 << 6,
    GUARANTEE_NO_CAPABILITIES = 1 << 7,
    GUARANTEE_NO_NEW_PRIVS = 1 << 8,
    GUARANTEE_RLIMITS = 1 << 9,
    GUARANTEE_SECCOMP = 1 << 10,
    GUARANTEE_LANDLOCK = 1 << 11,
    GUARANTEE_UNIX_SOCKETS = 1 << 12,
    GUARANTEE_MEDIATOR = 1 << 13,
};

#define GUARANTEES_NAMESPACES                                                          \
    (GUARANTEE_USER_NAMESPACE | GUARANTEE_MOUNT_NAMESPACE | GUARANTEE_PID_NAMESPACE |  \
     GUARANTEE_IPC_NAMESPACE | GUARANTEE_UTS_NAMESPACE | GUARANTEE_NETWORK_NAMESPACE | \
     GUARANTEE_CGROUP_NAMESPACE)
#define GUARANTEES_PROCESS \
    (GUARANTEE_NO_CAPABILITIES | GUARANTEE_NO_NEW_PRIVS | GUARANTEE_RLIMITS | GUARANTEE_SECCOMP)

/* Adds the name of each, unless the list has it. */
void guarantees_list(unsigned guarantees, struct strv *names);
