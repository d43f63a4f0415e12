/* A sandbox together with what it was built from: its view, its guard and its cgroup. */
#pragma once

#include <sys/stat.h>

#include "protect/protection.h"
#include "sandbox/sandbox.h"
#include "session/session.h"

enum cell_kind {
    CELL_COMMAND,
    CELL_FILES,     /* only its view is used, by the file tools: no /proc, and nothing is released */
    CELL_HELPER,    /* the system's folders and one program */
    CELL_PREFLIGHT, /* a command's, without the roots */
};

/* How often a cell is built anew because the tree changed under it, as it does beside parallel calls. */
#define CELL_TRIES 8

struct stage;

/* A zeroed one is a read-only command's. */
struct cell_request {
    enum cell_kind kind;
    bool write, git_write;
    bool kept;                     /* it is built ahead of its call, or serves many */
    const struct view *host_paths; /* or NULL */
    const struct stage *stage;     /* or NULL */
    const char *helper;            /* CELL_HELPER: the program */
    uint64_t memory;               /* CELL_HELPER: its own cap, or 0 */
};

struct cell {
    struct sandbox *sandbox;
    struct cgroup *cgroup; /* NULL if waived */
    struct guard *guard;   /* NULL without roots */
    struct view view;
    bool write;
    uint64_t generation;  /* of the index's protected paths */
    uint64_t fingerprint; /* of the files at the roots and the paths that are shown by name */
    unsigned users;       /* the pool's */
    struct cell *next;    /* the pool's */
};

/* The two parts of a cell that do not depend on its call. */
MUST_CHECK int cell_start_sandbox(struct session *session, enum cell_kind kind, struct sandbox **sandbox,
                                  struct error *error);
MUST_CHECK int cell_mount_system(struct session *session, enum cell_kind kind, struct sandbox *sandbox,
                                 struct error *error);
/* Returns once the sandbox is ready to be released. */
MUST_CHECK int cell_build(struct session *session, const struct cell_request *request, struct cell **cell,
                          struct error *error);
/* Whether a cell that was kept is still what cell_build would give. */
bool cell_is_current(struct session *session, struct cell *cell);
/* If a death cannot be confirmed, the session is poisoned. Accepts NULL. */
void cell_destroy(struct session *session, struct cell *cell);
