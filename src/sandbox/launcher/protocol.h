/* What the supervisor says to the launcher and to its children, each over a SOCK_SEQPACKET pair of its own.
 *
 *   supervisor                            launcher
 *   SETTINGS                       ->     it makes the session's user and network namespaces
 *                                  <-     UNSHARED, and then
 *   MAPPED                         ->     for a privileged caller, who writes the id maps
 *   START + socket [+ template]    ->     it clones a child, and says on that socket:
 *                                  <-     STARTED + the child's pidfd
 *
 *   supervisor                            sandbox
 *   MOUNTS, up to a `last` one     ->     init mounts the system, unless it has a template, and /proc
 *   CGROUP + its descriptors       ->     init starts the runner, which mounts the payload's layers, and
 *                                         confines itself
 *   MOUNTS, up to a `last` one     ->     init finishes the view
 *                                  <-     READY + the view's root and the network namespace
 *   RELEASE + three streams        ->     the runner becomes the command
 *                                  <-     if asked: READY + the mount namespace and the seccomp listener
 *   SIGNAL, KILL                   ->
 *                                  <-     STOPPED, if a command with a terminal stops; once until SIGCONT
 *                                  <-     ENDED, once init has no process left to wait for
 *
 * Without namespaces, RULESET + a Landlock ruleset comes in the place of all MOUNTS, after CGROUP.
 *
 *   supervisor                            maker of a template
 *   MOUNTS, up to a `last` one     ->
 *                                  <-     for each new layer: READY + its file system context, twice
 *                                  <-     READY, with a guarantee, + its mount namespace and the shared
 * scratch space
 *
 *   supervisor                            maker of a cover
 *   MOUNTS, with one step          ->
 *                                  <-     READY + that mount namespace, twice
 *
 * FAILED may come at any point before the command runs. End-of-file ends a child and releases nothing. */
#pragma once

#include <sys/types.h>

#include "model/limits.h"
#include "sandbox/launcher/plan.h"

#define LAUNCHER_NAME "stile-launcher"
/* Raise it with every change here or in plan.h: stile may be upgraded while a session lives. */
#define PROTOCOL_VERSION 7

enum step {
    STEP_LAUNCHER,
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
    STEP_MEDIATOR,
    STEP_COUNT,
};

enum message_kind {
    MESSAGE_SETTINGS = 1,
    MESSAGE_UNSHARED,
    MESSAGE_MAPPED,
    MESSAGE_START,
    MESSAGE_STARTED,
    MESSAGE_MOUNTS,
    MESSAGE_CGROUP,
    MESSAGE_READY,
    MESSAGE_RELEASE,
    MESSAGE_SIGNAL,
    MESSAGE_KILL,
    MESSAGE_FAILED,
    MESSAGE_ENDED,
    MESSAGE_STOPPED,
    MESSAGE_RULESET,
};

/* All that the launcher knows of its session. */
struct launcher_settings {
    unsigned version;
    uid_t uid; /* who commands run as */
    gid_t gid;
    uid_t own_uid; /* the caller, as the host knows it */
    gid_t own_gid;
    bool without_namespaces;
    bool privileged;  /* the supervisor writes the id maps */
    int landlock_abi; /* 0: none is applied */
    struct limits limits;
    uint64_t scratch_size;
};

struct start {
    bool makes_template; /* a template that comes along is then the one that holds the scratch space */
    bool covers;         /* what comes along is a sandbox's mount namespace, which gets one more mount */
    bool own_network;
    bool without_landlock;
    uint32_t
        pid_place; /* where its process ids start, as a fraction of 2^32 of their range; 0 for the start */
};

struct failure {
    enum step step;
    int code;
    enum mount_action action; /* of the mount at `path`, unless that is empty */
    char path[512];
};

/* Its payload holds the program, the directory, the arguments, the variables and the places that a mediated
 * command writes itself, each with a NUL. */
struct exec_args {
    size_t argument_count, variable_count, direct_count;
    bool answers, mediated; /* whether READY follows, and whether to try for a listener */
    bool lookups;           /* the listener also gets the calls that only look at a path */
    bool has_stream[3];     /* those that are not sent are the null device */
    int terminal;           /* the stream that becomes the controlling terminal, or -1 */
};

struct message {
    enum message_kind kind;
    size_t payload; /* how many bytes follow */
    union {
        struct launcher_settings settings;
        struct start start;
        bool last;           /* MOUNTS */
        bool has_clone_into; /* CGROUP: whether the first descriptor is for CLONE_INTO_CGROUP */
        unsigned guarantees; /* READY */
        struct exec_args exec_args;
        int signal;
        struct failure failure;
        struct {
            int status; /* as from wait */
            unsigned strays;
            int64_t cpu;
        } ended;
    };
};

/* A longer message is sent without its payload, and with one more descriptor: a file that holds all of it. */
#define DATAGRAM_MAX (32 * KIB)
/* The kernel takes no more than this for arguments and variables together, with a pointer to each. */
#define PAYLOAD_MAX (8 * MIB)
