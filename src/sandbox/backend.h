/* A way to confine commands. A backend takes a view, and returns a sandbox and the guarantees that it gave.
 * It does not judge whether those are enough. Once `show_system` has returned, any thread may build
 * sandboxes. */
#pragma once

#include <sys/types.h>

#include "model/guarantee.h"
#include "model/view.h"
#include "sandbox/sandbox.h"

struct backend_settings {
    uid_t uid; /* who commands run as */
    gid_t gid;
    int landlock_abi; /* 0: none is applied */
    struct limits limits;
    bool shared;                 /* sandboxes have their network and their VIEW_SHARED folders in common */
    const struct layers *layers; /* for VIEW_CACHE. They are read no sooner than the first view */
    const char *scratch; /* without namespaces: an empty folder for scratch space, which the caller removes */
};

enum sandbox_use {
    SANDBOX_COMMAND,
    SANDBOX_OFFLINE,      /* a command that is kept out of the shared network */
    SANDBOX_FILES,        /* only the view is used, through sandbox_root: it has no /proc and runs nothing */
    SANDBOX_FILES_TO_READ /* the same, and all of it is read-only */
};

/* What one session's sandboxes have in common. */
struct backend_state;

struct backend {
    unsigned guarantees,
        file_guarantees; /* that are its own: of a command, and of a view for the file tools */

    /* The state must be closed even after a failure. */
    int (*open)(const struct backend_settings *settings, struct backend_state **state, struct error *error);
    /* Called once, with the entries that every later view has and marks `is_system`. */
    int (*show_system)(struct backend_state *state, const struct view *system, struct error *error);
    /* Returns the folder behind the VIEW_SHARED entries of this name, once a view has shown it. */
    int (*open_shared)(struct backend_state *state, const char *name);
    /* No more sandboxes are wanted. It returns at once, and what `close` must wait for ends meanwhile. */
    void (*stop)(struct backend_state *state);
    /* Every sandbox has been closed. Fails with -ECHILD if a death could not be confirmed. */
    int (*close)(struct backend_state *state, struct error *error);

    /* The first two return at once, so that the caller works while the sandbox is built. `apply` may sort the
     * view and add to it; `cgroup` may be NULL. After a failure, a sandbox that was started must be closed.
     */
    int (*start)(struct backend_state *state, enum sandbox_use use, struct sandbox **sandbox,
                 struct error *error);
    int (*apply)(struct sandbox *sandbox, struct view *view, const struct cgroup_fds *cgroup,
                 struct error *error);
    int (*await)(struct sandbox *sandbox, unsigned *guarantees, struct error *error);
    /* Between `start` and `apply`, it lets a command's process confine itself before its view is known. NULL
     * where that would gain nothing. */
    void (*give_cgroup)(struct sandbox *sandbox, const struct cgroup_fds *cgroup);
};

/* New namespaces, with seccomp and Landlock inside them. */
extern const struct backend namespaces_backend;
/* No namespaces: Landlock and seccomp refuse nearly everything, and the mediator does it for the command. */
extern const struct backend landlock_backend;
