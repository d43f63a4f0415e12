/* What the files of this folder share. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "credentials/folder.h"
#include "executor/executor.h"
#include "executor/toolchains.h"
#include "sandbox/backend.h"
#include "view/layers.h"

struct executor {
    /* Fixed by executor_open. */
    struct executor_settings settings;
    const struct backend *backend;
    char *shell;
    struct view system, base;
    /* Which entries of the base are the git identity, and what the credentials have added to its settings. */
    size_t git_first, git_end;
    char *git_addition;
    struct git_sources git_sources;
    /* Which are the toolchains. They come before those, and a session has their present state instead. */
    struct view_span tools;
    struct toolchains *toolchains;
    struct strv system_folders; /* see view_fingerprint_base */
    struct cache_layers cache_layers;
    struct view certificates; /* for helpers too */
    struct strv environment;
    struct credentials *credentials; /* NULL without any */
    struct network *network;
    struct git_session *git_session;
    struct pool *pool;
    struct instance *_Atomic early; /* with a sandbox that was started before its command is judged */

    /* Made by the first call that needs them, under `setup`, and fixed from then on. */
    pthread_mutex_t setup;
    atomic_bool is_set_up, preflighted, swept_cgroups;
    int landlock_abi;
    struct cgroup_tree *cgroups; /* NULL if waived */
    struct strv limits_enforced;
    struct backend_state *backend_state;
    struct session_folder scratch; /* only without namespaces */
    struct error setup_error;      /* why not even a view can be built */

    /* Under `lock`, which is never held while waiting. */
    pthread_mutex_t lock;
    struct error sandbox_error; /* why no command can run; its code is 0 otherwise */
    struct error fatal_error;   /* why nothing more may start */
    int exchange;
};

/* executor.c */

/* Finds the shell and lists the system's entries. Does nothing the second time. Without a shell it leaves
 * that NULL. The context is the executor. */
void executor_find_system(void *context);

/* instance.c */

/* How often an instance is built anew because the tree changed under it, as it does beside parallel calls. */
#define INSTANCE_TRIES 8

/* Returns once the sandbox is ready to be released. A `kept` one is built ahead of its call, or serves many.
 */
MUST_CHECK int instance_build(struct executor *executor, const struct instance_request *request, bool kept,
                              struct instance **instance, struct error *error);
/* For a single command: starts the sandbox that its instance_build will finish. */
void instance_start_early(struct executor *executor);
/* Whether an instance that was kept is still what instance_build would give. */
bool instance_is_current(struct executor *executor, struct instance *instance);
/* If a death cannot be confirmed, that is a fatal error. Accepts NULL. */
void instance_destroy(struct executor *executor, struct instance *instance);
/* Builds an instance, runs one command in it with nothing to watch, and hands it back to the pool. */
MUST_CHECK int instance_run(struct executor *executor, const struct instance_request *request,
                            const struct release *release, int64_t timeout, struct outcome *outcome,
                            struct error *error);

/* pool.c */

struct pool *pool_new(struct executor *executor);
/* Accepts NULL. */
void pool_free(struct pool *pool);
