/* A sandbox that a backend has built, for one command: release, wait, close. It is used by one thread at a
 * time, and dies with the supervisor. */
#pragma once

#include "base/error.h"
#include "cgroup/cgroup.h"
#include "model/command.h"
#include "model/dialer.h"
#include "sandbox/root.h"

struct sandbox;

/* What --waive namespaces costs. docs/threat-model.md has the whole list. */
#define NAMESPACES_GIVE_UP                                                                                 \
    "outside names and sizes can be learned, the host can reach a command's ports, work on many files is " \
    "slower, and there is no --stage, --open-network or host cache"

/* The newest Landlock ABI that the kernel offers. */
MUST_CHECK int sandbox_landlock_abi(struct error *error);

/* False if a sandbox that was ready has died since, or the host's mounts have changed. */
bool sandbox_is_current(const struct sandbox *sandbox);

/* The root of the view; the network namespace, or -1 without namespaces; and what a mediator then needs to
 * stand in for them, or NULL. They stay the sandbox's. */
struct view_root sandbox_root(const struct sandbox *sandbox);
int sandbox_network(const struct sandbox *sandbox);
struct emulation *sandbox_emulation(const struct sandbox *sandbox);

struct release {
    const char *program; /* looked up on the PATH in `environment` */
    char *const *argv;
    const struct strv *environment;
    const char *directory;
    int streams[3];      /* they stay the caller's; -1 for the null device */
    int terminal;        /* which of them becomes the controlling terminal, or -1 */
    bool may_be_covered; /* by sandbox_cover */
    /* Asks for a mediator: the only places that the command may then write by itself. Implies the above. */
    const struct strv *direct;
    bool lookups;                /* asks for a listener that gets every call which names a path */
    const struct dialer *dialer; /* without namespaces, the way to the network; may be NULL */
};

MUST_CHECK int sandbox_release(struct sandbox *sandbox, const struct release *release, struct error *error);

/* After a release with `direct` or `lookups`: hands over the seccomp listener. -1 if none was to be had, and
 * then the command writes as usual. Without namespaces there always is one, and the command waits for it. */
int sandbox_take_listener(struct sandbox *sandbox);
/* While the command runs, from any thread: mounts the host's `source` on a path, or without one that path on
 * itself. */
MUST_CHECK int sandbox_cover(const struct sandbox *sandbox, const char *path, const char *source,
                             bool writable, struct error *error);
/* After the host's file beneath a cover has gone. A mount goes with it by itself. */
void sandbox_lose_cover(const struct sandbox *sandbox, const char *path);
/* Likewise: shows the host's path read-only, at a place that the view leaves empty. */
MUST_CHECK int sandbox_show(const struct sandbox *sandbox, const char *path, bool is_folder,
                            struct error *error);

#define SANDBOX_WATCH_MAX 12
struct supervision {
    int64_t deadline; /* 0 for none; a watch may move it */
    int cancel_fd;
    struct watch *watches[SANDBOX_WATCH_MAX];
    size_t watch_count;
    /* Told the signal when a command that has a terminal stops, and not again before SIGCONT. May be NULL. */
    void (*stopped)(void *context, int signal);
    void *context;
};

/* Serves the watches until no process of the command is left. It fails if the command never started, and with
 * -ECHILD if its death could not be confirmed. */
MUST_CHECK int sandbox_wait(struct sandbox *sandbox, struct supervision *supervision, struct outcome *outcome,
                            struct error *error);
/* Adds what the command was refused for want of namespaces. Unless it has `failed`, only what may have
 * changed its result. */
void sandbox_explain(const struct sandbox *sandbox, bool failed, struct strv *notes);
/* Whether sandbox_wait has seen the end of every process but init. Accepts NULL. */
bool sandbox_has_ended(const struct sandbox *sandbox);
/* Passes a signal to the command's process group. SIGSTOP is for every process, and SIGCONT undoes that. */
void sandbox_signal(struct sandbox *sandbox, int signal);
/* Stops or continues every process, unless the command has a terminal: there it would count as Ctrl-Z. */
void sandbox_freeze(struct sandbox *sandbox, bool frozen);

/* Kills the sandbox and frees it. Fails with -ECHILD if its death could not be confirmed. Accepts NULL. */
MUST_CHECK int sandbox_close(struct sandbox *sandbox, struct error *error);
