/* Whole-tree limits, behind one interface for cgroup v1, a delegated v2 cgroup and a systemd user scope.
 *
 * The supervisor and each sandbox's init stay outside the limits. The process that becomes the command enters
 * its cgroup through descriptors, before it runs anything. Everything here may be called from several
 * threads. */
#pragma once

#include "base/error.h"
#include "base/health.h"
#include "base/strv.h"
#include "model/limits.h"
#include "model/view.h"

/* The place where a session's cgroups are made. */
struct cgroup_tree;
/* One call's cgroup. */
struct cgroup;

#define CGROUP_JOIN_MAX 4
struct cgroup_fds {
    int clone_into;            /* for CLONE_INTO_CGROUP, or -1 */
    int join[CGROUP_JOIN_MAX]; /* a single-threaded process enters by writing "0" to each */
    unsigned join_count;
};

struct cgroup_usage {
    int64_t peak_memory, peak_tasks; /* -1 where the kernel does not say */
    int64_t throttled;               /* microseconds */
    bool out_of_memory, out_of_tasks;
};

/* Chooses a backend. Call it before the first sandbox is started: it may move this process into a leaf. With
 * `shared`, a parent cgroup holds all calls together to the limits; otherwise the tree serves one call.
 * Defaults are applied to `limits`. `writable` lists the places that a call can write. The error's remedy
 * ends by naming --waive cgroup. */
MUST_CHECK int cgroup_tree_open(const struct limits *limits, bool shared, const struct strv *writable,
                                struct scope_wait_task while_waiting, struct cgroup_tree **tree,
                                struct error *error);
/* Removes what killed supervisors left behind, and never what a living one is using. */
void cgroup_tree_sweep(struct cgroup_tree *tree);
/* Adds the name of each limit that holds: "cgroup", "memory", "swap", "tasks", "cpu". */
void cgroup_tree_list_enforced(const struct cgroup_tree *tree, struct strv *enforced);
/* Every cgroup of the tree has been destroyed. Accepts NULL. */
void cgroup_tree_close(struct cgroup_tree *tree);

MUST_CHECK int cgroup_create(struct cgroup_tree *tree, struct cgroup **cgroup, struct error *error);
/* The descriptors belong to the cgroup. */
const struct cgroup_fds *cgroup_fds(const struct cgroup *cgroup);
/* Holds this call to less memory than the tree has, before anything has entered. Where the operator switched
 * the memory limit off, this one is off too. */
MUST_CHECK int cgroup_limit_memory(struct cgroup *cgroup, uint64_t bytes, struct error *error);
/* Where the limits are below what a runtime would assume from the machine's size, adds the cgroup's folders
 * to a view, read-only and in their usual place. */
MUST_CHECK int cgroup_show(struct cgroup *cgroup, struct view *view, struct error *error);
/* Call it as the command is released, so that a cgroup which was made ahead is not blamed for earlier calls.
 */
void cgroup_begin(struct cgroup *cgroup);
/* Reads the counters once the call has ended, and adds a note for each limit that fired or cost real time. */
void cgroup_account(struct cgroup *cgroup, int64_t wall, struct cgroup_usage *usage, struct strv *notes);
/* Kills whatever is still inside, removes the cgroup and frees it. Accepts NULL. */
MUST_CHECK int cgroup_destroy(struct cgroup *cgroup, struct error *error);

/* For a run that waived the cgroup: adds "container:memory" and the like for each limit that a container's
 * runtime has set around stile. */
void cgroup_list_container_limits(struct strv *enforced);

void cgroup_diagnose(const struct limits *limits, bool waived, const struct strv *writable,
                     struct health_report *report);
