/* What the supervisor and a sandbox say to each other, over one SOCK_SEQPACKET pair.
 *
 *   supervisor                          sandbox
 *   MAPPED (privileged callers)  ->
 *   MOUNTS, up to a `last` one   ->     init mounts the system, while the supervisor plans the rest
 *   DOOR + cgroup descriptors    ->     from here on init can start the runner, which confines itself
 *   MOUNTS, up to a `last` one   ->     init finishes the view
 *                                <-     READY + the view's root and the network namespace
 *   RELEASE + three streams      ->     the runner becomes the command
 *   SIGNAL, KILL                 ->
 *                                <-     ENDED, once init has no process left to wait for
 *
 * FAILED may come at any point before the command runs. End-of-file ends the sandbox and releases nothing. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/macros.h"
#include "sandbox/namespaces/plan.h"

enum step {
    STEP_NAMESPACES,
    STEP_JOIN,
    STEP_DESCRIPTORS,
    STEP_SIGNALS,
    STEP_IDENTITY,
    STEP_NETWORK,
    STEP_LOOPBACK,
    STEP_ROOT,
    STEP_MOUNT,
    STEP_PIVOT,
    STEP_RUNNER,
    STEP_CGROUP,
    STEP_SESSION,
    STEP_RLIMITS,
    STEP_PRIVILEGES,
    STEP_LANDLOCK,
    STEP_SECCOMP,
    STEP_RELEASE,
    STEP_STREAMS,
    STEP_DIRECTORY,
    STEP_COUNT,
};

enum message_kind {
    MESSAGE_MAPPED = 1,
    MESSAGE_MOUNTS,
    MESSAGE_CGROUP,
    MESSAGE_READY,
    MESSAGE_SIGNAL,
    MESSAGE_KILL,
    MESSAGE_FAILED,
    MESSAGE_ENDED,
};

struct message {
    enum message_kind kind;
    union {
        struct {
            const struct mount_step *steps; /* in the order's memory */
            size_t count;
            bool last;
        } mounts;
        bool has_clone_into; /* whether the first descriptor is for CLONE_INTO_CGROUP */
        int signal;
        unsigned guarantees;
        struct failure {
            enum step step;
            int code;
            const struct mount_step *mount; /* at STEP_MOUNT */
        } failure;
        struct {
            int status; /* as from wait */
            unsigned strays;
            int64_t cpu;
        } ended;
    };
};

#define RELEASE_BYTE 'G'

/* The command, in memory that both sides map at one address. The mounts, strings and lists follow it. */
struct exec_args {
    const char *program, *directory;
    char **argv, **environment;
    bool has_stream[3]; /* those that are not sent are the null device */
    int terminal;       /* the stream that becomes the controlling terminal, or -1 */
};

/* The kernel takes no more than this for arguments and variables together. */
#define EXEC_ARGS_SIZE (8 * MIB)
