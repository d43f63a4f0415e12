#include "net/confine/confine.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/kernel.h"
#include "base/mount.h"

/* Each step returns -1 and sets errno if it fails. */

/* A helper is outside the session's cgroup. The limit is on growth, since what a program has mapped at its
 * start depends on how it was built. */
static int limit_memory(uint64_t memory)
{
    char pages[32] = "";
    struct rlimit limit;
    AUTO_CLOSE int sizes = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
    if (sizes < 0 || read(sizes, pages, sizeof pages - 1) < 0 || getrlimit(RLIMIT_AS, &limit) < 0)
        return -1;
    rlim_t wanted = strtoull(pages, NULL, 10) * (rlim_t)getpagesize() + memory;
    limit.rlim_cur = limit.rlim_max = wanted < limit.rlim_cur ? wanted : limit.rlim_cur;
    return setrlimit(RLIMIT_AS, &limit);
}

/* For the gate this is the sandbox's network, which reaches only what the policy allows, and is much cheaper
 * to join than another is to make. The user namespace gives the capabilities that the next step needs, and
 * none on the host. */
static int leave_network(void)
{
    if (setns(HELPER_USER_FD, CLONE_NEWUSER) < 0 || setns(HELPER_NET_FD, CLONE_NEWNET) < 0)
        return -1;
    return close(HELPER_USER_FD) < 0 ? -1 : close(HELPER_NET_FD);
}

/* Leaves an empty, read-only root. The new mount namespace belongs to a less privileged user namespace than
 * the host's, so nothing done here propagates to the host. Any directory that exists would do for /proc. */
static int leave_files(void)
{
    if (unshare(CLONE_NEWNS) < 0 ||
        mount("tmpfs", "/proc", "tmpfs", MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC, "mode=555") < 0 ||
        chdir("/proc") < 0 || syscall(SYS_pivot_root, ".", ".") < 0)
        return -1;
    return umount2(".", MNT_DETACH);
}

/* With no rule, it refuses every file, every TCP port and every outside process that this kernel can. */
static int leave_everything(void)
{
    long abi = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    struct landlock_handled everything = landlock_everything((int)abi);
    AUTO_CLOSE int ruleset =
        abi < 0 ? -1 : (int)syscall(SYS_landlock_create_ruleset, &everything, sizeof everything, 0);
    return ruleset < 0 ? -1 : (int)syscall(SYS_landlock_restrict_self, ruleset, 0);
}

/* Without a user namespace only root may do this, and the helper starts no program that could use the set. */
static int drop_bounding_set(void)
{
    unsigned long capability = 0;
    while (prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0)
        capability++;
    /* EINVAL marks the first number that the kernel does not know. */
    return errno == EINVAL && capability > CAP_AUDIT_READ ? 0 : -1;
}

static int drop_capabilities(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {{0}};
    return (int)syscall(SYS_capset, &header, none);
}

static int forbid_new_privileges(void)
{
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
}

static int forbid_dumps(void)
{
    return prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
}

/* If the supervisor has died already, the helper is never given a socket, and exits at end-of-file. */
static int die_with_parent(void)
{
    return prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
}

int confine_helper(const struct confinement *confinement, enum confine_step *failed)
{
    /* A change of credentials can reset the dumpable flag and the death signal, so those two come late. */
    static const struct {
        enum confine_step name;
        int (*apply)(void);
        enum {
            ALWAYS,
            WITH_NAMESPACES,
            WITHOUT_NAMESPACES
        } when;
    } steps[] = {
        {CONFINE_NETWORK, leave_network, WITH_NAMESPACES},
        {CONFINE_FILES, leave_files, WITH_NAMESPACES},
        {CONFINE_CAPABILITIES, drop_bounding_set, WITH_NAMESPACES},
        {CONFINE_CAPABILITIES, drop_capabilities},
        {CONFINE_NO_NEW_PRIVS, forbid_new_privileges},
        {CONFINE_FILES, leave_everything, WITHOUT_NAMESPACES},
        {CONFINE_DUMPABLE, forbid_dumps},
        {CONFINE_PARENT, die_with_parent},
    };
    *failed = CONFINE_MEMORY;
    if (limit_memory(confinement->memory) < 0)
        return -errno;
    for (size_t i = 0; i < COUNT(steps); i++)
        if (steps[i].when != (confinement->without_namespaces ? WITH_NAMESPACES : WITHOUT_NAMESPACES) &&
            steps[i].apply() < 0) {
            *failed = steps[i].name;
            return -errno;
        }
    *failed = CONFINE_FILTER;
    return filter_load(confinement->calls, confinement->call_count) < 0 ? -errno : 0;
}
