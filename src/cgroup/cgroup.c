/* The life of cgroups. A tree that serves one call puts the limits on that call's cgroup. A shared tree puts
 * them on a parent that lasts as long as the session: each call gets an unlimited child, for its own
 * counters, and pages that an ended call left in /tmp stay charged to the parent. */
#include "cgroup/cgroup.h"

#include <errno.h>
#include <fcntl.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "cgroup/container.h"
#include "cgroup/tree.h"

#define REMOVE_PATIENCE (10 * SECOND)
/* Each attempt is lost only to a sweeper that arrives within a few microseconds. */
#define MAKE_ATTEMPTS 32

static int offer_waiver(struct error *error)
{
    return error_offer(error, "cgroup", "stile's limits on memory, tasks and CPU");
}

static int node_remove(struct cgroup_node *node)
{
    int first = 0;
    int64_t deadline = clock_now() + REMOVE_PATIENCE;
    for (unsigned i = 0; i < node->count; i++) {
        int r = claim_remove(node->parents[i], node->name.text, deadline);
        first = first ? first : r;
        fd_close(&node->dirs[i]);
    }
    node->count = 0;
    return first;
}

/* Makes a node beneath `parent`, or directly in the parent cgroup if `parent` has no folders. */
static int node_make(const struct cgroup_parent *cgroup_parent, const struct cgroup_node *parent,
                     struct cgroup_node *node, struct error *error)
{
    node->name = claim_name();
    for (unsigned attempts = 1; node->count < cgroup_parent->hierarchy_count;) {
        unsigned i = node->count;
        node->parents[i] = parent->count ? parent->dirs[i] : cgroup_parent->hierarchies[i].dir;
        int dir = claim_make(node->parents[i], node->name.text);
        if (dir >= 0) {
            node->dirs[node->count++] = dir;
            continue;
        }
        node_remove(node);
        if (dir != -EAGAIN || attempts++ == MAKE_ATTEMPTS) {
            (void)error_from(error, dir, "make cgroup", "cannot make a cgroup in %s",
                             cgroup_parent->hierarchies[i].path);
            return error_remedy(error, "Check that this user may write there, and that it has room for more");
        }
        node->name = claim_name();
    }
    return 0;
}

static int open_session(struct cgroup_tree *tree, struct error *error)
{
    int r = node_make(&tree->cgroup_parent, &(struct cgroup_node){0}, &tree->session, error);
    if (r < 0 || !tree->session.count)
        return r;
    int memory = tree_dir(tree, &tree->session, CONTROLLER_MEMORY);
    if (!tree_is_v1(tree))
        r = file_poke(tree->session.dirs[0], "cgroup.subtree_control",
                      controllers_format(tree->cgroup_parent.controllers, "+").text);
    else if (memory >= 0 && control_number(memory, "memory.use_hierarchy", NULL) == 0)
        r = file_poke(memory, "memory.use_hierarchy", "1"); /* before Linux 5.11, children may go uncounted */
    if (r < 0)
        return error_from(error, r, "make cgroup", "cannot pass the session's controllers on to its calls");
    return apply_limits(tree, &tree->session, error);
}

int cgroup_tree_open(const struct limits *limits, bool shared, const struct strv *writable,
                     struct scope_wait_task while_waiting, struct cgroup_tree **tree, struct error *error)
{
    struct cgroup_tree *made = xalloc(sizeof *made);
    made->limits = *limits;
    made->shared = shared;
    made->is_shown = limits_are_tight(limits);
    int r = cgroup_parent_open(limits, writable, while_waiting, &made->cgroup_parent, error);
    if (r < 0)
        container_explain(error);
    else if (shared)
        r = open_session(made, error);
    if (r < 0) {
        cgroup_tree_close(made);
        return offer_waiver(error);
    }
    *tree = made;
    return 0;
}

void cgroup_tree_sweep(struct cgroup_tree *tree)
{
    for (unsigned i = 0; i < tree->cgroup_parent.hierarchy_count; i++)
        claim_sweep(tree->cgroup_parent.hierarchies[i].dir);
}

void cgroup_tree_list_enforced(const struct cgroup_tree *tree, struct strv *enforced)
{
    const struct {
        const char *name;
        bool holds;
    } limits[] = {
        {"cgroup", tree->cgroup_parent.controllers != 0},
        {"memory", tree->limits.memory != LIMIT_NONE},
        {"swap", tree->limits.swap != LIMIT_NONE},
        {"tasks", tree->limits.tasks != LIMIT_NONE},
        {"cpu", tree->cgroup_parent.controllers & CONTROLLER_BIT(CONTROLLER_CPU)},
    };
    for (size_t i = 0; i < COUNT(limits); i++)
        if (limits[i].holds)
            strv_add(enforced, limits[i].name);
}

void cgroup_tree_close(struct cgroup_tree *tree)
{
    if (!tree)
        return;
    node_remove(&tree->session); /* what will not go now is swept by a later run */
    cgroup_parent_close(&tree->cgroup_parent);
    free(tree);
}

static int open_cgroup_fds(struct cgroup *cgroup, struct error *error)
{
    struct cgroup_fds *cgroup_fds = &cgroup->cgroup_fds;
    for (unsigned i = 0; i < cgroup->node.count; i++) {
        /* Not the node's own descriptor, whose holder would keep the lock. On v1, `tasks` moves one thread
         * and so spares the wait for a lock on every thread group in the system. */
        int fd = tree_is_v1(cgroup->tree) ? openat(cgroup->node.dirs[i], "tasks", O_WRONLY | O_CLOEXEC)
                                          : openat(cgroup->node.dirs[i], ".", O_PATH | O_CLOEXEC);
        if (fd < 0)
            return error_system(error, "make cgroup", "cannot open the way into %s", cgroup->node.name.text);
        *(tree_is_v1(cgroup->tree) ? &cgroup_fds->join[cgroup_fds->join_count++] : &cgroup_fds->clone_into) =
            fd;
    }
    return 0;
}

static int discard(struct cgroup *cgroup)
{
    fd_close(&cgroup->cgroup_fds.clone_into);
    for (unsigned i = 0; i < cgroup->cgroup_fds.join_count; i++)
        fd_close(&cgroup->cgroup_fds.join[i]);
    int r = node_remove(&cgroup->node);
    free(cgroup);
    return r;
}

int cgroup_create(struct cgroup_tree *tree, struct cgroup **cgroup, struct error *error)
{
    struct cgroup *made = xalloc(sizeof *made);
    *made = (struct cgroup){.tree = tree, .cgroup_fds.clone_into = -1, .memory = tree->limits.memory};
    int r = node_make(&tree->cgroup_parent, &tree->session, &made->node, error);
    if (r == 0 && !tree->shared)
        r = apply_limits(tree, &made->node, error);
    if (r == 0)
        r = open_cgroup_fds(made, error);
    if (r < 0) {
        discard(made);
        return offer_waiver(error);
    }
    counters_open(made);
    *cgroup = made;
    return 0;
}

const struct cgroup_fds *cgroup_fds(const struct cgroup *cgroup)
{
    return &cgroup->cgroup_fds;
}

int cgroup_limit_memory(struct cgroup *cgroup, uint64_t bytes, struct error *error)
{
    if (cgroup->memory == LIMIT_NONE || bytes >= cgroup->memory)
        return 0;
    int r = apply_memory(cgroup->tree, &cgroup->node, bytes, error);
    if (r == 0)
        cgroup->memory = bytes;
    return r;
}

int cgroup_destroy(struct cgroup *cgroup, struct error *error)
{
    if (!cgroup)
        return 0;
    struct claim_name name = cgroup->node.name;
    for (enum counter each = 0; each < COUNTER_COUNT; each++)
        fd_close(&cgroup->counters[each]);
    int r = discard(cgroup);
    return r < 0 ? error_from(error, r, "remove cgroup", "cannot remove %s", name.text) : 0;
}
