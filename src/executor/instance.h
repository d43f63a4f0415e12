/* A sandbox together with what it was built from: its view, its guard and its cgroup. */
#pragma once

#include <sys/stat.h>

#include "protect/protection.h"
#include "sandbox/sandbox.h"
#include "session/session.h"

enum instance_kind {
    INSTANCE_COMMAND,
    INSTANCE_FILES,     /* only its view is used, by the file tools: no /proc, and nothing is released */
    INSTANCE_HELPER,    /* the system's folders and one program */
    INSTANCE_PREFLIGHT, /* a command's, without the roots */
};

/* How often an instance is built anew because the tree changed under it, as it does beside parallel calls. */
#define INSTANCE_TRIES 8

struct stage;

/* A zeroed one is a read-only command's. */
struct instance_request {
    enum instance_kind kind;
    bool write, git_write;
    bool kept;                     /* it is built ahead of its call, or serves many */
    const struct view *host_paths; /* or NULL */
    const struct stage *stage;     /* or NULL */
    const char *helper;            /* INSTANCE_HELPER: the program */
    uint64_t memory;               /* INSTANCE_HELPER: its own cap, or 0 */
};

struct instance {
    struct sandbox *sandbox;
    struct cgroup *cgroup;         /* NULL if waived */
    struct protection *protection; /* NULL without roots */
    struct view view;
    bool write;
    uint64_t generation;   /* of the index's protected paths */
    uint64_t fingerprint;  /* of the files at the roots and the paths that are shown by name */
    unsigned users;        /* the pool's */
    struct instance *next; /* the pool's */
};

/* The two parts of an instance that do not depend on its call. */
MUST_CHECK int instance_start_sandbox(struct session *session, enum instance_kind kind,
                                      struct sandbox **sandbox, struct error *error);
MUST_CHECK int instance_mount_system(struct session *session, enum instance_kind kind,
                                     struct sandbox *sandbox, struct error *error);
/* Returns once the sandbox is ready to be released. */
MUST_CHECK int instance_build(struct session *session, const struct instance_request *request,
                              struct instance **instance, struct error *error);
/* Whether an instance that was kept is still what instance_build would give. */
bool instance_is_current(struct session *session, struct instance *instance);
/* If a death cannot be confirmed, the session is poisoned. Accepts NULL. */
void instance_destroy(struct session *session, struct instance *instance);
