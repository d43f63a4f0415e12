/* From a failed step and its errno to a cause and a remedy. It looks at the machine, never at anyone's
 * wording. */
#include "sandbox/launcher/launcher.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "base/kernel.h"
#include "base/text.h"
#include "sandbox/sandbox.h"

#define NEEDS_KERNEL "stile needs Linux 5.19 or later, and no outer system call filter that refuses this step"
#define NEEDS_RESOURCES \
    "Free some memory, processes or descriptors, or raise the limits that stile runs under"
#define ASK_DOCTOR "Run `stile doctor`: an outer sandbox or security module may forbid this step"

#define WITHOUT_NAMESPACES "them: files, the network and secrets stay confined, but " NAMESPACES_GIVE_UP

static const struct {
    const char *name, *cause, *remedy;
    bool needs_namespace_rights; /* it fails first where user namespaces are restricted */
} steps[STEP_COUNT] = {
    [STEP_LAUNCHER] = {"start the launcher", "cannot start " LAUNCHER_NAME,
                       "Start stile again if it was upgraded meanwhile, or else install it again"},
    [STEP_NAMESPACES] = {"create namespaces", "cannot create the sandbox's namespaces", ASK_DOCTOR, true},
    [STEP_JOIN] = {"join namespaces", "cannot enter the session's namespaces", ASK_DOCTOR, true},
    [STEP_DESCRIPTORS] = {"set up descriptors", "cannot set up the sandbox's descriptors", ASK_DOCTOR},
    [STEP_SIGNALS] = {"set up signals", "cannot set up signal handling", ASK_DOCTOR},
    [STEP_IDENTITY] = {"map user ids", "cannot write the user namespace's id maps", ASK_DOCTOR, true},
    [STEP_NETWORK] = {"create network namespace", "cannot cut the sandbox off from the network", ASK_DOCTOR,
                      true},
    [STEP_LOOPBACK] = {"raise loopback", "cannot bring up the sandbox's loopback interface", ASK_DOCTOR,
                       true},
    [STEP_ROOT] = {"mount root", "cannot mount the sandbox's root", ASK_DOCTOR, true},
    [STEP_MOUNT] = {"mount", "cannot build the view", ASK_DOCTOR},
    [STEP_PIVOT] = {"pivot root", "cannot leave the host's root",
                    "stile cannot run from an initial RAM file system, or where pivot_root is forbidden"},
    [STEP_RUNNER] = {"start process", "cannot start the command's process", ASK_DOCTOR},
    [STEP_CGROUP] = {"enter cgroup", "cannot put the command under its limits",
                     "Run `stile doctor`, or pass --waive cgroup to run without whole-tree limits"},
    [STEP_SESSION] = {"start session", "cannot detach the command from the caller's terminal", ASK_DOCTOR},
    [STEP_RLIMITS] = {"set resource limits", "cannot set the per-process limits",
                      "Ask for no more than the caller's own hard limits, which `ulimit -Ha` lists"},
    [STEP_PRIVILEGES] = {"drop privileges", "cannot give up capabilities", ASK_DOCTOR},
    [STEP_LANDLOCK] = {"apply Landlock", "Landlock cannot be used",
                       "Use Linux 5.19 or later with landlock in its lsm= boot option"},
    [STEP_SECCOMP] = {"apply seccomp", "cannot load the system call filter",
                      "Use a kernel built with CONFIG_SECCOMP_FILTER"},
    [STEP_RELEASE] = {"release the command", "the sandbox did not answer", ASK_DOCTOR},
    [STEP_STREAMS] = {"connect streams", "cannot connect the command's input and output", ASK_DOCTOR},
    [STEP_MEDIATOR] = {"start the mediator", "cannot hand the command's calls to the mediator",
                       "It needs Linux 5.19 or later, and no outer sandbox that holds a seccomp listener"},
    [STEP_DIRECTORY] = {"enter directory", "cannot enter the command's working directory",
                        "Name a folder that the sandbox shows and that the command may enter"},
};

static bool setting_is(const char *path, const char *value)
{
    AUTO_BUF struct buf text = {0};
    return file_read(AT_FDCWD, path, 64, &text) == 0 && text_equal(text.data, value);
}

static const char *container_remedy(void)
{
    if (access("/run/.containerenv", F_OK) == 0)
        return "In Podman, start the container with --security-opt unmask=ALL --security-opt "
               "seccomp=unconfined --security-opt apparmor=unconfined";
    if (access("/.dockerenv", F_OK) == 0)
        return "In Docker, start the container with --security-opt seccomp=unconfined "
               "--security-opt apparmor=unconfined --security-opt systempaths=unconfined";
    return NULL;
}

static const char *namespace_remedy(int code)
{
    if (setting_is("/proc/sys/user/max_user_namespaces", "0\n"))
        return "User namespaces are switched off. As root: sysctl user.max_user_namespaces=15000";
    if (code == ENOSPC || code == EUSERS)
        return "A limit on namespaces is reached. Raise the user.max_*_namespaces settings with sysctl";
    if (code != EPERM && code != EACCES && code != ENOSYS)
        return NULL;
    if (geteuid() != 0 && setting_is("/proc/sys/kernel/unprivileged_userns_clone", "0\n"))
        return "User namespaces are switched off. As root: sysctl kernel.unprivileged_userns_clone=1";
    if (setting_is("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1\n"))
        return "AppArmor restricts user namespaces here, as on Ubuntu. As root, install stile's AppArmor "
               "profile "
               "as /etc/apparmor.d/stile and load it: apparmor_parser -r /etc/apparmor.d/stile";
    const char *container = container_remedy();
    return container
               ? container
               : "User namespaces are refused here, as they are in a chroot, a default container or another "
                 "sandbox. Run stile outside it";
}

static const char *mount_remedy(enum mount_action action, int code)
{
    if (action == MOUNT_PROC && code == EPERM) {
        const char *container = container_remedy();
        return container ? container
                         : "Parts of this machine's /proc are covered, as in a container. Docker needs "
                           "--security-opt systempaths=unconfined, and Podman --security-opt unmask=ALL";
    }
    if (action == MOUNT_OVERLAY)
        return "--stage needs overlayfs, a state folder with user attributes, and no mounts inside the "
               "workspace";
    if (code == ELOOP || code == ENOENT || code == ENOTDIR)
        return "The path changed while the sandbox was being built. Try again";
    return code == EACCES ? "Check that the caller may enter every folder on this path" : NULL;
}

int explain_step(enum step step, int negative, struct error *error)
{
    return explain_failure(&(struct failure){step, -negative}, error);
}

int explain_failure(const struct failure *failure, struct error *error)
{
    enum step step = failure->step;
    int code = failure->code;
    /* A filter that refuses new namespaces may refuse clone3 altogether, which also starts the launcher. */
    bool restricted = steps[step].needs_namespace_rights || (step == STEP_LAUNCHER && code == EPERM);
    const char *remedy = restricted ? namespace_remedy(code) : NULL;
    if (failure->path[0]) {
        const char *path = text_equal(failure->path, ".") ? "" : failure->path;
        remedy = mount_remedy(failure->action, code);
        (void)error_from(error, -code,
                         failure->action == MOUNT_GRANT ? steps[STEP_LANDLOCK].name : steps[step].name,
                         "cannot set up /%s in the sandbox", path);
    } else {
        (void)error_from(error, -code, steps[step].name, "%s", steps[step].cause);
    }
    bool is_refused = remedy && (restricted || (failure->action == MOUNT_PROC && code == EPERM));
    /* On cgroup v2 the process is born in its cgroup, so a session at its task limit fails here. */
    if (step == STEP_RUNNER && code == EAGAIN)
        remedy = "A limit on processes is reached: in a session, stop a background job or raise --tasks; "
                 "otherwise raise the limits that stile runs under";
    if (!remedy && (code == ENOMEM || code == EAGAIN || code == EMFILE || code == ENFILE))
        remedy = NEEDS_RESOURCES;
    if (!remedy && code == ENOSYS && step != STEP_LANDLOCK)
        remedy = NEEDS_KERNEL;
    (void)error_remedy(error, "%s", remedy ?: steps[step].remedy);
    if (step == STEP_LANDLOCK && !failure->path[0])
        return error_offer(error, "landlock", "a second fence behind the mounts, and without the mediator");
    return is_refused && sandbox_landlock_abi(&(struct error){0}) >= LANDLOCK_ABI_REFER
               ? error_offer(error, "namespaces", WITHOUT_NAMESPACES)
               : error_negative(code);
}
