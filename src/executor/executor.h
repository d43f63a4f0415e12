/* Gives a ready sandbox for a request, and takes it back. It holds what a session's sandboxes have in common,
 * and remembers what it learns about them: that they can be built, that they cannot, or that one could not be
 * ended. Every function but the first two may be called from any thread. */
#pragma once

#include "executor/network.h"
#include "model/guarantee.h"
#include "protect/protection.h"
#include "sandbox/sandbox.h"
#include "view/git_global.h"
#include "view/git_identity.h"
#include "view/registries.h"

struct executor;

struct executor_settings {
    /* Both must outlive the executor. */
    const struct policy *policy;
    const struct workspace *workspace;
    struct registries *registries; /* only for executor_open, which reads them unless the caller has */
    /* Sandboxes share scratch space, a network and one set of limits. Without it there is one command, and
     * its sandbox is started at once, while the caller still judges it. */
    bool shared;
    /* Sandboxes are built before they are asked for, and destroyed after they are returned, on a thread. */
    bool spares;
    struct net_hooks network;
    /* Appends the protected paths and repositories that an index of the tree has found, to lists that may be
     * NULL, and returns a number that changes when they do. It gets the context of `network`. */
    uint64_t (*findings)(void *context, struct strv *protected, struct strv *repositories);
};

/* A sandbox that cannot be built is not found here, but by the functions that need one. */
MUST_CHECK int executor_open(const struct executor_settings *settings, struct executor **executor,
                             struct error *error);
/* Every instance has been returned. Accepts NULL. */
void executor_close(struct executor *executor);

/* Makes what every sandbox needs, once. Fails if not even a view can be built. */
MUST_CHECK int executor_ensure_setup(struct executor *executor, struct error *error);
/* After that: fails unless commands can be confined. With `prove`, a real one is run the first time. */
MUST_CHECK int executor_check_sandbox(struct executor *executor, bool prove, struct error *error);
/* From now on nothing is started. */
void executor_fail_fatally(struct executor *executor, const struct error *why);
MUST_CHECK int executor_check_fatal(struct executor *executor, struct error *error);

enum instance_kind {
    INSTANCE_COMMAND,
    INSTANCE_FILES,     /* only its view is used, by the file tools: no /proc, and nothing is released */
    INSTANCE_HELPER,    /* the system's folders, one program and `extra`; no network */
    INSTANCE_PREFLIGHT, /* a command's, without the roots */
};

/* A zeroed one is a read-only command's. */
struct instance_request {
    enum instance_kind kind;
    bool write;
    enum git_access git;
    const struct strv *removed_trees; /* see protect/removable.h; may be NULL */
    bool staged;              /* the roots are read-only, and `extra` has overlays for what may be written */
    const struct view *extra; /* further entries, or NULL */
    const char *helper;       /* INSTANCE_HELPER: the program */
    uint64_t memory;          /* INSTANCE_HELPER: its own cap, or 0 */
};

/* A sandbox together with what it was built from. */
struct instance {
    struct sandbox *sandbox;
    struct cgroup *cgroup;         /* NULL if waived */
    struct protection *protection; /* NULL without roots; a command's has begun */
    struct view view;
    bool write;
    unsigned guarantees; /* as the backend reported them */

    /* The executor's own. */
    bool staged;
    uint64_t generation;  /* of the findings */
    uint64_t fingerprint; /* of the files at the roots and the paths that are shown by name */
    struct git_sources git_sources;
    struct git_global git_global;
    uint64_t toolchains; /* see toolchains_show */
    unsigned users;
    struct shelf *shelf; /* that its call wanted a spare from, or NULL */
    struct instance *next;
};

/* An instance that fits the request and has every guarantee that the policy needs, ready to be released. */
MUST_CHECK int executor_take(struct executor *executor, const struct instance_request *request,
                             struct instance **instance, struct error *error);
/* Once its command has ended: keeps the global git settings that it made, or adds a note. */
void executor_keep_settings(const struct executor *executor, struct instance *instance, struct strv *notes);
/* Once a command has been released: does the work that was put off until it would hold up nothing. */
void executor_tidy(struct executor *executor);
/* See cache_layers_locate. */
char *executor_find_layer(const struct executor *executor, const char *source);
/* A staged instance is gone when this returns, so that its overlay can be read. */
void executor_return(struct executor *executor, struct instance *instance);
/* Adds the names of what holds for the instance's command. */
void executor_list_enforced(const struct executor *executor, const struct instance *instance,
                            struct strv *enforced);

/* Runs a helper to its end, and returns its exit status: 128 and the signal's number if one ended it. Fails
 * with -ETIMEDOUT at its time limit. It needs no call, and no setup beforehand. */
MUST_CHECK int executor_run_helper(struct executor *executor, const struct helper_command *command,
                                   struct error *error);

/* These stay the executor's. */
const char *executor_shell(const struct executor *executor);
const struct strv *executor_environment(const struct executor *executor);
/* The entries that do not depend on the call. */
const struct view *executor_base_view(const struct executor *executor);
const struct credentials *executor_credentials(const struct executor *executor);
struct network *executor_network(const struct executor *executor);
/* A descriptor of EXCHANGE_PATH, once a command has started in a shared executor. */
MUST_CHECK int executor_exchange(struct executor *executor, struct error *error);
/* Lands what running calls have done to their repositories so far. */
void executor_flush_git(struct executor *executor);
/* The same, and moves the notes on that so far. */
void executor_settle_git(struct executor *executor, bool ran_git, struct strv *notes);
