#include "model/guarantee.h"

static const struct {
    enum guarantee guarantee;
    const char *name;
} known[] = {
    {GUARANTEE_USER_NAMESPACE, "user-namespace"},
    {GUARANTEE_MOUNT_NAMESPACE, "mount-namespace"},
    {GUARANTEE_PID_NAMESPACE, "pid-namespace"},
    {GUARANTEE_IPC_NAMESPACE, "ipc-namespace"},
    {GUARANTEE_UTS_NAMESPACE, "uts-namespace"},
    {GUARANTEE_NETWORK_NAMESPACE, "network-namespace"},
    {GUARANTEE_CGROUP_NAMESPACE, "cgroup-namespace"},
    {GUARANTEE_NO_CAPABILITIES, "no-capabilities"},
    {GUARANTEE_NO_NEW_PRIVS, "no-new-privs"},
    {GUARANTEE_RLIMITS, "rlimits"},
    {GUARANTEE_SECCOMP, "seccomp"},
    {GUARANTEE_LANDLOCK, "landlock"},
    {GUARANTEE_UNIX_SOCKETS, "unix-sockets"},
    {GUARANTEE_MEDIATOR, "mediator"},
};

void guarantees_list(unsigned guarantees, struct strv *names)
{
    for (size_t i = 0; i < COUNT(known); i++)
        if (guarantees & known[i].guarantee)
            strv_add_once(names, known[i].name);
}
