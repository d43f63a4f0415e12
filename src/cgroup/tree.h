/* What the files behind cgroup.h share. */
#pragma once

#include "cgroup/cgroup.h"
#include "cgroup/claim.h"
#include "cgroup/parent.h"

/* The period of the CPU limit, in microseconds: the kernel's default. */
#define CPU_PERIOD 100000

/* One cgroup: a folder of the same name in each hierarchy of the parent cgroup. */
struct cgroup_node {
    struct claim_name name;
    int parents[CONTROLLER_COUNT]; /* by hierarchy; borrowed */
    int dirs[CONTROLLER_COUNT];
    unsigned count;
};

/* Nothing in it changes once it is open, so threads need no lock. */
struct cgroup_tree {
    struct limits limits;
    struct cgroup_parent cgroup_parent;
    bool shared;
    bool is_shown;              /* to commands: see limits_are_tight */
    struct cgroup_node session; /* holds the limits, if `shared` */
};

/* Counters that the kernel keeps in the cgroup which has the limit, not in the one that met it. */
struct pressure {
    int64_t throttled, throttled_periods, refused_tasks;
};

/* The files that are read at the end of every call. They are opened ahead, which takes longer than reading.
 */
enum counter {
    COUNTER_PRESSURE, /* of the cgroup that has the limits */
    COUNTER_MEMORY_EVENTS,
    COUNTER_PEAK_MEMORY,
    COUNTER_PEAK_TASKS,
    COUNTER_TASK_EVENTS,
    COUNTER_COUNT,
};

struct cgroup {
    const struct cgroup_tree *tree;
    struct cgroup_node node;
    struct cgroup_fds cgroup_fds;
    int counters[COUNTER_COUNT]; /* -1 where the kernel or the hierarchies have none */
    uint64_t memory;             /* the limit that holds: the tree's, or a smaller one */
    struct pressure before;      /* the session's, when the call began */
};

static inline bool tree_is_v1(const struct cgroup_tree *tree)
{
    return tree->cgroup_parent.backend == BACKEND_V1;
}

/* The node's folder that has this controller's files, or -1. */
static inline int tree_dir(const struct cgroup_tree *tree, const struct cgroup_node *node,
                           enum controller controller)
{
    for (unsigned i = 0; i < node->count; i++)
        if (tree->cgroup_parent.hierarchies[i].controllers & CONTROLLER_BIT(controller))
            return node->dirs[i];
    return -1;
}

/* Writes all of the tree's limits. */
MUST_CHECK int apply_limits(const struct cgroup_tree *tree, const struct cgroup_node *node,
                            struct error *error);
/* Those on memory and processor time, which runtimes look for. */
MUST_CHECK int apply_visible_limits(const struct cgroup_tree *tree, const struct cgroup_node *node,
                                    struct error *error);
bool limits_are_tight(const struct limits *limits);
/* Writes the tree's swap limit and this memory limit, which may not be above the node's present one. */
MUST_CHECK int apply_memory(const struct cgroup_tree *tree, const struct cgroup_node *node, uint64_t memory,
                            struct error *error);
void counters_open(struct cgroup *cgroup);
