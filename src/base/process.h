/* Host-side programs and pidfds. */
#pragma once

#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "base/strv.h"

MUST_CHECK int pidfd_signal(int pidfd, int signal);
/* The process's number in this pid namespace. */
MUST_CHECK int pidfd_number(int pidfd);
/* Waits for a child and reaps it; -ETIMEDOUT at the deadline (see clock.h). `how` may be NULL. */
MUST_CHECK int pidfd_reap(int pidfd, int64_t deadline, siginfo_t *how);
/* Kills a child, reaps it and closes the pidfd, which may be -1. False if its death could not be confirmed
 * within a few seconds. `how` may be NULL. */
bool pidfd_kill(int *pidfd, siginfo_t *how);

/* Whether a signal has stopped it. False if it cannot be seen. */
bool process_is_stopped(pid_t pid);

/* Some schedulers leave a new process on its parent's CPU while others idle. A move takes it off once, and
 * restricts nothing. A zeroed one does nothing. */
struct cpu_move {
    cpu_set_t allowed, others;
};

/* In the parent. */
struct cpu_move cpu_move_plan(void);
/* For a child that is not reaped, so that the number is its own, and that starts no command until it is told
 * to. Either of the two may run first, so the child may apply the same move too, with 0. */
MUST_CHECK int cpu_move_apply(const struct cpu_move *move, pid_t child);

/* Finds a program on PATH or in the system folders, as a resolved path to be freed. Places within `writable`
 * (what a call can write) are passed over, even if a link there leads elsewhere. NULL if there is none. */
char *program_find(const char *name, const struct strv *writable);
/* Finds one of stile's own helpers: beside the executable in a build tree, in libexec once installed. */
MUST_CHECK int program_find_helper(const char *name, char **path, struct error *error);

/* Starts a program unconfined, with `fds` as its descriptors 0, 1, 2... (-1: the null device) and no others,
 * with default signal handling, in a session of its own. Returns its pidfd. */
MUST_CHECK int program_start(const char *path, char *const argv[], char *const environment[], const int *fds,
                             size_t count, struct error *error);
/* The same, in another directory. */
MUST_CHECK int program_start_in(const char *directory, const char *path, char *const argv[],
                                char *const environment[], const int *fds, size_t count, struct error *error);
/* The same, within the user namespace that the descriptor `user` names. */
MUST_CHECK int program_start_within(int user, const char *path, char *const argv[], char *const environment[],
                                    const int *fds, size_t count, struct error *error);
