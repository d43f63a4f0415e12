/* One sandbox, for one command: start, mount, admit, mount, await, release, wait, close. A sandbox is used by
 * one thread at a time, and dies with the supervisor. */
#pragma once

#include "base/error.h"
#include "cgroup/cgroup.h"
#include "model/command.h"
#include "sandbox/namespaces/plan.h"

struct sandbox;

/* The newest Landlock ABI that the kernel offers. */
MUST_CHECK int sandbox_landlock_abi(struct error *error);

/* Starts building. This and the next two return at once, so that the caller works while the sandbox does. */
MUST_CHECK int sandbox_start(const struct plan *plan, struct sandbox **sandbox, struct error *error);
/* Adds to the view. The mounts are copied. The view has two parts, one on each side of sandbox_admit, and
 * `last` ends a part. */
MUST_CHECK int sandbox_mount(struct sandbox *sandbox, const struct mounts *mounts, bool last,
                             struct error *error);
/* `door` is NULL for a sandbox without a cgroup. A failure shows in sandbox_await. */
void sandbox_admit(struct sandbox *sandbox, const struct cgroup_fds *cgroup_fds);
/* Returns once every step has reported success. */
MUST_CHECK int sandbox_await(struct sandbox *sandbox, struct error *error);
/* Whether a sandbox that was ready has died since. */
bool sandbox_is_broken(const struct sandbox *sandbox);

/* The root of the view, and the network namespace. They stay the sandbox's. */
int sandbox_root(const struct sandbox *sandbox);
int sandbox_network(const struct sandbox *sandbox);

struct release {
    const char *program; /* looked up on the PATH in `environment` */
    char *const *argv;
    const struct strv *environment;
    const char *directory;
    int streams[3]; /* they stay the caller's; -1 for the null device */
    int terminal;   /* which of them becomes the controlling terminal, or -1 */
};

MUST_CHECK int sandbox_release(struct sandbox *sandbox, const struct release *release, struct error *error);

#define SANDBOX_WATCH_MAX 12
struct supervision {
    int64_t deadline; /* 0 for none; a watch may move it */
    int cancel_fd;
    struct watch *watches[SANDBOX_WATCH_MAX];
    size_t watch_count;
};

/* Serves the watches until no process of the command is left. It fails if the command never started, and with
 * -ECHILD if its death could not be confirmed. */
MUST_CHECK int sandbox_wait(struct sandbox *sandbox, struct supervision *supervision, struct outcome *outcome,
                            struct error *error);
/* Whether sandbox_wait has seen the end of every process but init. Accepts NULL. */
bool sandbox_has_ended(const struct sandbox *sandbox);
/* Passes a signal to the command's process group. */
void sandbox_signal(struct sandbox *sandbox, int signal);

/* Kills the sandbox and frees it. Fails with -ECHILD if its death could not be confirmed. Accepts NULL. */
MUST_CHECK int sandbox_close(struct sandbox *sandbox, struct error *error);
