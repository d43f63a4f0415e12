/* The code that runs between clone and exec. It is a fork of a threaded process, so it uses no malloc, stdio
 * or locks. Each step returns 0 or a negative errno. */
#pragma once

#include <errno.h>
#include <stdatomic.h>
#include <stdnoreturn.h>

#include "cgroup/cgroup.h"
#include "model/guarantee.h"
#include "sandbox/namespaces/plan.h"
#include "sandbox/namespaces/protocol.h"

/* Folders that every /proc has and that no view takes from the host. While a view is built they hold the
 * sandbox's own memory file system, and the one that its session shares. */
#define STAGE_PLACE "/proc/fs"
#define SHARED_PLACE "/proc/driver"

/* The mounts that enclose the one in hand, outermost first. */
struct anchors {
    struct anchor {
        const char *path;
        int fd;
    } items[16];
    size_t count;
};

struct child {
    const struct plan *plan;
    const struct exec_args *exec_args;
    int control;
    bool privileged;               /* the supervisor writes the id maps, and says when */
    char uid_map[32], gid_map[32]; /* otherwise, these */
    char scratch_size[24];

    int stage, root, network, ruleset;
    struct cgroup_fds cgroup_fds;
    const struct mount_step *mount; /* the one in hand */
    struct anchors anchors;
    int streams[3];

    atomic_uint guarantees; /* of the steps so far */
    pid_t runner;
    atomic_uint view_is_unfinished, runner_shares_memory; /* futexes; see launch.c */
};

struct child_step {
    enum step step;
    int (*apply)(struct child *child);
    unsigned guarantees; /* that hold once it has succeeded */
};

/* Applies the steps in order. At the first failure it reports to the supervisor and exits. */
void child_apply(struct child *child, const struct child_step *steps, size_t count);
noreturn void child_fail(struct child *child, enum step step, int code);
/* Waits for one message of this kind. */
int child_receive(struct child *child, enum message_kind kind, struct message *message, int *fds,
                  size_t *count);

/* 0, or the negative errno of a system call that failed. */
static inline int checked(long result)
{
    return result < 0 ? -errno : 0;
}

/* Process 1 of a sandbox. */
noreturn void child_init(struct child *child);
/* Makes the namespaces that a session's sandboxes share, hands them over, and exits. */
noreturn void child_share(struct child *child);
/* Confines itself, waits for the release, and becomes the command. */
noreturn void child_run(struct child *child);
/* Waits for the command, ends what it left running, reports, and exits. */
noreturn void child_reap(struct child *child, pid_t command);

int child_isolate_descriptors(struct child *child);
int child_map_identity(struct child *child);
int child_make_namespaces(struct child *child);
int child_make_network(struct child *child);
int child_raise_loopback(struct child *child);

/* Mounts a memory file system of the plan's size at `place`, and returns it. */
int child_mount_scratch(struct child *child, const char *place);
int child_make_root(struct child *child);
/* Applies batches of mounts, up to one that is the last of its part of the view. */
int child_mount_part(struct child *child);
int child_pivot(struct child *child);

/* Starts the runner, if it is to run beside init. */
int child_launch_early(struct child *child);
/* Lets the runner use the finished view. Returns when it has become the command, or has died. */
int child_launch(struct child *child);
/* In the runner. Up to its end, init may be running in the same memory. */
int child_await_view(struct child *child);

int child_landlock_open(struct child *child);
int child_landlock_grant(struct child *child, int fd, unsigned mount_flags);
int child_landlock_enforce(struct child *child);
