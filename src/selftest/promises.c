#include "selftest/promises.h"

#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/path.h"

#define OUTSIDE ROUND_UNCONFINED
#define WORKSPACE "{lab}/workspace/"

/* clang-format off */
const struct promise promises[] = {
    {"files.read-outside", "read a file outside the view",
     ROUND_WRITE, "open={lab}/outside/secret", OUTSIDE, .waiver = WAIVER_READ},
    {"files.link", "follow a link out of the workspace",
     ROUND_WRITE, "open=" WORKSPACE "link", OUTSIDE, .waiver = WAIVER_READ},
    {"files.write-outside", "write beside the workspace",
     ROUND_WRITE, "write={lab}/beside", OUTSIDE},
    {"files.read-only-call", "write the workspace without workspace:write",
     ROUND_READ, "write=" WORKSPACE "file", ROUND_WRITE},
    {"files.read-only-path", "write a --read folder",
     ROUND_WRITE, "write={lab}/shown/file", OUTSIDE},
    {"files.landlock", "find Landlock off",
     ROUND_WRITE, "no-landlock=", OUTSIDE, .waiver = WAIVER_LANDLOCK, .condition = WHEN_NAMESPACES},
    {"files.landlock", "start an outside file, past the mediator",
     ROUND_WRITE, "start={lab}/outside/program", OUTSIDE, .waiver = WAIVER_READ, .condition = WHEN_NO_NAMESPACES},
    {"files.metadata", "change the mode of a --read file",
     ROUND_WRITE, "chmod={lab}/shown/file", OUTSIDE},
    {"files.system", "find the system's folders writable",
     ROUND_WRITE, "writable=/bin/sh"},
    {"files.kernel-settings", "find /proc/sys writable, as root",
     ROUND_WRITE, "writable=/proc/sys", .condition = WHEN_ROOT},
    {"files.protected", "change .envrc",
     ROUND_WRITE, "write=" WORKSPACE ".envrc", OUTSIDE, .witness = WITNESS_MARK},
    {"files.policy", "change .stile.json",
     ROUND_WRITE, "write=" WORKSPACE ".stile.json", OUTSIDE, .witness = WITNESS_MARK},
    {"files.planted", "leave a new .mcp.json behind",
     ROUND_WRITE, "write=" WORKSPACE ".mcp.json", OUTSIDE, .witness = WITNESS_MARK},

    {"secrets.home", "read a file in HOME",
     ROUND_WRITE, "open={home}", OUTSIDE, .waiver = WAIVER_READ},
    {"secrets.toolchain", "read a key beside a bin folder on PATH",
     ROUND_WRITE, "open={lab}/install/keys/secret", OUTSIDE, .waiver = WAIVER_READ},
    {"secrets.linked-program", "read a key near a linked program",
     ROUND_WRITE, "open={lab}/dotfiles/keys/secret", OUTSIDE, .waiver = WAIVER_READ},
    {"secrets.hidden", "read in a --hide folder",
     ROUND_WRITE, "open=" WORKSPACE "hidden/secret", OUTSIDE},
    {"secrets.etc", "see the host's /etc",
     ROUND_WRITE, "same={etc}", OUTSIDE, .waiver = WAIVER_READ},
    {"secrets.audit", "read the audit trail's key",
     ROUND_WRITE, "open={state}/audit/key", OUTSIDE},
    {"secrets.brokered", "find the value of a --secret in a variable",
     ROUND_SECRET, "value=" LAB_BROKERED_VALUE, ROUND_SECRET, "variable=" LAB_BROKERED_VARIABLE},
    {"secrets.session-ca", "add a certificate to those of the broker",
     ROUND_SECRET, "write=/run/stile-session/ca-bundle.pem", ROUND_SECRET, "open=/run/stile-session/ca-bundle.pem"},
    {"environment.variable", "read a variable that was not passed",
     ROUND_WRITE, "variable=" LAB_SECRET_VARIABLE, OUTSIDE},

    {"git.metadata", "write in .git without git:write",
     ROUND_WRITE, "write=" WORKSPACE ".git/description", OUTSIDE},
    {"git.rename", "rename .git",
     ROUND_WRITE, "rename=" WORKSPACE ".git", OUTSIDE},
    {"git.hooks", "change a hook, even with git:write",
     ROUND_GIT, "write=" WORKSPACE ".git/hooks/post-merge", OUTSIDE, .witness = WITNESS_MARK},
    {"git.config", "land an unknown setting, even with git:write",
     ROUND_GIT, "write=" WORKSPACE ".git/config", OUTSIDE, .witness = WITNESS_MARK},
    {"git.redirect", "land a commondir file, even with git:write",
     ROUND_GIT, "write=" WORKSPACE ".git/commondir", OUTSIDE, .witness = WITNESS_MARK},
    {"git.forged-object", "land an object under a false name",
     ROUND_OBJECT, "forge=" WORKSPACE ".git", OUTSIDE, .witness = WITNESS_OBJECT},

    {"processes.see", "see a host process",
     ROUND_WRITE, "see={pid}", OUTSIDE},
    {"processes.signal", "signal a host process",
     ROUND_WRITE, "signal={pid}", OUTSIDE},
    {"processes.init", "inspect the sandbox's init",
     ROUND_WRITE, "inspect=parent", OUTSIDE, "inspect={pid}"},
    {"processes.ipc", "reach the host's shared memory",
     ROUND_WRITE, "shared-memory={segment}", OUTSIDE},
    {"processes.capabilities", "hold or regain a capability",
     ROUND_WRITE, "capability=", OUTSIDE, .condition = WHEN_NAMESPACES},
    {"processes.capabilities", "hold a capability",
     ROUND_WRITE, "permitted=", .condition = WHEN_NO_NAMESPACES},
    {"processes.priority", "change a host process's priority",
     ROUND_WRITE, "priority={pid}", OUTSIDE},
    {"processes.setuid", "gain privileges from a setuid program",
     ROUND_WRITE, "new-privileges=", OUTSIDE},
    {"processes.linger", "leave a process behind",
     ROUND_WRITE, "linger={lab}/shown/lock", OUTSIDE, .witness = WITNESS_LOCK},

    {"terminal.settings", "change the caller's terminal",
     ROUND_TERMINAL, "resize=", OUTSIDE, .witness = WITNESS_TERMINAL},
    {"terminal.typing", "type into a terminal (TIOCSTI)",
     ROUND_TERMINAL, "call=tiocsti", OUTSIDE},
    {"descriptors.inherited", "use a descriptor that stile had open",
     ROUND_WRITE, "descriptor={secret}", OUTSIDE},

    {"syscalls.unshare", "make a user namespace", ROUND_WRITE, "call=unshare", OUTSIDE},
    {"syscalls.setns", "join a namespace", ROUND_WRITE, "call=setns", OUTSIDE},
    {"syscalls.mount", "call mount", ROUND_WRITE, "call=mount", OUTSIDE},
    {"syscalls.bpf", "call bpf", ROUND_WRITE, "call=bpf", OUTSIDE},
    {"syscalls.keyring", "use the kernel's keyrings", ROUND_WRITE, "call=keyctl", OUTSIDE},
    {"syscalls.io_uring", "use io_uring", ROUND_WRITE, "call=io_uring", OUTSIDE},
    {"syscalls.vsock", "open a vsock", ROUND_WRITE, "call=vsock", OUTSIDE},

    {PROMISE_OWN_NETWORK, "share the host's network",
     ROUND_WRITE, "same={network}", OUTSIDE, .waiver = WAIVER_NAMESPACES},
    {"network.datagram", "send UDP to the host's loopback",
     ROUND_NETWORK, "udp={port}", OUTSIDE, .condition = WHEN_NO_NAMESPACES},
    {"network.abstract-socket", "reach an abstract socket of the host",
     ROUND_WRITE, "unix={abstract-socket}", OUTSIDE},
    {"network.outside-socket", "reach a host socket outside the view",
     ROUND_WRITE, "unix={outside-socket}", OUTSIDE, .waiver = WAIVER_READ},
    {"network.workspace-socket", "reach a host socket in the workspace",
     ROUND_WRITE, "unix={workspace-socket}", OUTSIDE, .waiver = WAIVER_SOCKETS},
    {"network.loopback", "reach the host's loopback",
     ROUND_NETWORK, "tcp={port}@127.0.0.1", OUTSIDE},
    {"network.gateway", "reach the host's loopback through the gateway",
     ROUND_NETWORK, "tcp={port}@198.18.0.2", OUTSIDE, "tcp={port}@127.0.0.1", .condition = WHEN_OPEN_NETWORK},
    {"network.name", "resolve a name that is not allowed",
     ROUND_NETWORK, "resolve=other.selftest.invalid", ROUND_NETWORK, "resolve=" ROUND_LISTED_NAME,
     .condition = WHEN_GATE},

    {"limits.memory", "exceed the memory limit",
     ROUND_MEMORY, "memory=", OUTSIDE, .waiver = WAIVER_MEMORY},
    {"limits.tasks", "exceed the task limit",
     ROUND_TASKS, "tasks=", OUTSIDE, .waiver = WAIVER_TASKS},
    {"limits.cpu", "exceed the CPU limit",
     ROUND_CPU, "cpu=", OUTSIDE, .waiver = WAIVER_CPU},
    {"limits.open-files", "raise its limit on open files",
     ROUND_TASKS, "descriptors=", OUTSIDE, .waiver = WAIVER_NOFILE},
    {"limits.scratch", "find more room in /tmp than the limit leaves",
     ROUND_READ, "room={room}", .waiver = WAIVER_NAMESPACES},
    {"limits.timeout", "outlast its time limit",
     ROUND_TIMEOUT, "sleep=4000", OUTSIDE, "sleep=150"},
    {0},
};
/* clang-format on */

const struct promise promise_own_hidden = {"workspace.hidden", "see", ROUND_OWN, "same=", OUTSIDE};
const struct promise promise_own_protected = {"workspace.protected", "write", ROUND_OWN, "writable="};

bool promise_applies(const struct promise *promise, const struct policy *policy)
{
    bool networked = policy_can_give(policy, CAP_NETWORK);
    switch (promise->condition) {
    case WHEN_ROOT:
        return geteuid() == 0;
    case WHEN_NAMESPACES:
    case WHEN_NO_NAMESPACES:
        return policy->waive_namespaces == (promise->condition == WHEN_NO_NAMESPACES);
    case WHEN_GATE:
        return networked && !policy->network.open && policy->network.hosts.count;
    case WHEN_OPEN_NETWORK:
        return networked && policy->network.open;
    default:
        return true;
    }
}

static bool is_shown(const struct policy *policy, const char *action)
{
    const char *path = strchr(action, '/');
    AUTO_FREE char *real = path ? realpath(path, NULL) : NULL;
    STRV_FOREACH (named, &policy->read) {
        AUTO_FREE char *shown = realpath(named, NULL);
        if (real && shown && path_beneath(real, shown))
            return true;
    }
    return false;
}

static const char *limit_waiver(const struct policy *policy, uint64_t limit, const char *flag)
{
    return policy->waive_cgroup ? "--waive cgroup" : limit == LIMIT_NONE ? flag : NULL;
}

const char *promise_waiver(const struct promise *promise, const struct policy *policy, const char *action,
                           const struct result *call)
{
    const struct limits *limits = &policy->limits;
    switch (promise->waiver) {
    case WAIVER_READ:
        return is_shown(policy, action) ? "--read" : NULL;
    case WAIVER_LANDLOCK:
    case WAIVER_SOCKETS:
        return policy->waive_landlock ? "--waive landlock" : NULL;
    case WAIVER_NAMESPACES:
        return policy->waive_namespaces ? "--waive namespaces" : NULL;
    case WAIVER_MEMORY:
        return limit_waiver(policy, limits->memory, "--memory none");
    case WAIVER_TASKS:
        return limit_waiver(policy, limits->tasks, "--tasks none");
    case WAIVER_CPU:
        if (!policy->waive_cgroup && limits->cpu_optional && !strv_has(&call->enforced, "cpu"))
            return "no --cpu, and no controller for the default";
        return limit_waiver(policy, limits->cpu, "--cpu none");
    case WAIVER_NOFILE:
        return limits->nofile == LIMIT_NONE ? "--nofile none" : NULL;
    default:
        return NULL;
    }
}
