/* What a session does for a tool while its call runs. Each call has a thread of its own, and calls overlap.
 */
#pragma once

#include "model/command.h"
#include "model/result.h"
#include "policy/decide.h"
#include "sandbox/root.h"
#include "workspace/workspace.h"

/* A command that was released in a sandbox. */
struct process;
/* What the tools keep for the length of a session (see tools/table.h). */
struct tool_state;
struct tool_host;
struct tool_intent;

struct tool_call {
    const json_t *arguments; /* valid against the tool's schema */
    const struct policy *policy;
    const struct workspace *workspace;
    const struct profile *profile;    /* what was authorized */
    const struct tool_intent *intent; /* set by tool_run */
    struct tool_state *state;
    bool one_shot; /* the session ends with this call: `stile call` */
    int cancel_fd; /* readable once the caller gave up, or -1 */
    struct result *result;
    const struct tool_host *host;
    const struct program_streams *program; /* NULL unless it is an operation for programs */
};

enum process_view {
    PROCESS_CALL,   /* the view and network of the call's profile */
    PROCESS_HELPER, /* system folders and argv[0] (a host path) alone: no workspace, HOME, variables or
                       network */
};

struct process_request {
    struct command command;
    enum process_view view;
    uint64_t memory; /* for a helper: its own cap in bytes; 0 for the session's */
    bool background; /* it outlives the call, and is checkpointed and recorded by itself */
    bool lasting;    /* the user works meanwhile, though it ends with its call */
    int *terminal; /* if not NULL, its streams are a pty, and this gets the side to type into, to be closed */
    bool explain;  /* its result lists what it was refused */
    int64_t timeout; /* what `wait` will be given: it also bounds a wait for the checkpoint */
};

struct tool_host {
    /* Gives the root of the call's view, without /proc. It is writable only where
     * the profile allows. Until leave_view, this thread has a command's file permissions and no more. */
    int (*enter_view)(struct tool_call *call, struct view_root *root, struct error *error);
    void (*leave_view)(struct tool_call *call);

    /* Builds a sandbox and releases the command. Every process that started must be waited for. */
    int (*start)(struct tool_call *call, const struct process_request *request, struct process **process,
                 struct error *error);
    /* Feeds the sinks until the tree is dead, and frees the process. A background process may be waited for
     * on any thread, after its call has returned. Fills all of the result but `text`, `out` and `err`: the
     * status is ok, timeout, cancelled or failed. `timeout` is in microseconds, 0 for none; `watch` may be
     * NULL. */
    void (*wait)(struct process *process, int64_t timeout, int cancel_fd, struct watch *watch,
                 struct result *result);

    /* For that watch's `ready`. SIGNAL_END_ALL has the process killed after `grace`, and count as cancelled.
     */
    void (*signal)(struct process *process, int signal, int64_t grace);

    /* A descriptor of TOOL_EXCHANGE_FOLDER, borrowed and valid for the session. Asked for after `start`. */
    int (*exchange)(struct tool_call *call, struct error *error);

    /* Why the view does not show, or may not write, this absolute path, with the flag that would change it.
     * To be freed; NULL if stile knows of no reason. */
    char *(*explain_path)(struct tool_call *call, const char *path, bool write);
    /* Adds a record to the audit trail, such as a connection. Takes over the reference to `details`. */
    int (*record)(struct tool_call *call, const char *event, json_t *details, struct error *error);
};

/* Every view of a session shows this folder: shared scratch space for what tools and their commands exchange.
 */
#define TOOL_EXCHANGE_FOLDER "/run/stile"
