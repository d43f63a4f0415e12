/* Limits, in the words of each cgroup version. */
#include <errno.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/sysinfo.h>

#include "cgroup/tree.h"

/* The kernel refuses or wraps larger numbers, and no machine can reach these. */
#define BYTES_MOST (1ULL << 60)
#define TASKS_MOST (1ULL << 22)
#define PERCENT_MOST 10000000ULL

static int failed(int code, const char *file, const char *flag, struct error *error)
{
    (void)error_from(error, code, "set limits", "cannot write %s", file);
    return error_remedy(error, "Choose another value for %s, or do without it (%s none)", flag, flag);
}

static bool host_has_swap(void)
{
    struct sysinfo system;
    return sysinfo(&system) < 0 || system.totalswap > 0;
}

static int apply_swap(const struct cgroup_tree *tree, int dir, uint64_t memory, struct error *error)
{
    uint64_t swap = MIN(tree->limits.swap, BYTES_MOST);
    if (tree_is_v1(tree) && memory == LIMIT_NONE) {
        (void)error_set(error, EINVAL, "set limits", "cgroup v1 limits swap only together with memory");
        return error_remedy(error, "Give --memory a size, or do without the swap limit (--swap none)");
    }
    const char *file = tree_is_v1(tree) ? "memory.memsw.limit_in_bytes" : "memory.swap.max";
    int r = control_write(dir, file, tree_is_v1(tree) ? MIN(memory, BYTES_MOST) + swap : swap);
    if (r != -ENOENT)
        return r < 0 ? failed(r, file, "--swap", error) : 0;
    if (!host_has_swap())
        return 0;
    (void)error_set(error, EOPNOTSUPP, "set limits",
                    "this host has swap, but its kernel does not account for it");
    return error_remedy(error, "Boot with swapaccount=1, or do without the swap limit (--swap none)");
}

int apply_memory(const struct cgroup_tree *tree, const struct cgroup_node *node, uint64_t memory,
                 struct error *error)
{
    int dir = tree_dir(tree, node, CONTROLLER_MEMORY);
    const char *file = tree_is_v1(tree) ? "memory.limit_in_bytes" : "memory.max";
    /* Memory first: v1 never lets memory and swap together be less than memory alone. */
    int r = memory == LIMIT_NONE ? 0 : control_write(dir, file, MIN(memory, BYTES_MOST));
    if (r < 0)
        return failed(r, file, "--memory", error);
    return tree->limits.swap == LIMIT_NONE ? 0 : apply_swap(tree, dir, memory, error);
}

/* A cgroup competes by its own weight, so `nice stile` would otherwise mean nothing to the command. */
static int apply_niceness(const struct cgroup_tree *tree, int dir)
{
    /* The scheduler's weight for niceness 0, which each step divides by 1.25. */
    uint64_t shares = 1024;
    int niceness = getpriority(PRIO_PROCESS, 0);
    if (niceness <= 0)
        return 0;
    if (!tree_is_v1(tree))
        return control_write(dir, "cpu.weight.nice", (uint64_t)niceness);
    while (niceness-- > 0)
        shares = (shares * 4 + 2) / 5;
    return control_write(dir, "cpu.shares", shares);
}

static int apply_cpu(const struct cgroup_tree *tree, int dir, struct error *error)
{
    int r = apply_niceness(tree, dir);
    if (r < 0)
        return failed(r, "the weight for this process's niceness", "--cpu", error);
    const char *file = tree_is_v1(tree) ? "cpu.cfs_quota_us" : "cpu.max";
    r = control_write(dir, file, MIN(tree->limits.cpu, PERCENT_MOST) * (CPU_PERIOD / 100));
    /* v1 refuses a valid quota only if an ancestor's is smaller, and then that one holds. */
    if (r == -EINVAL && tree_is_v1(tree) && tree->limits.cpu > 0)
        return 0;
    return r < 0 ? failed(r, file, "--cpu", error) : 0;
}

int apply_visible_limits(const struct cgroup_tree *tree, const struct cgroup_node *node, struct error *error)
{
    int r = apply_memory(tree, node, tree->limits.memory, error), cpu = tree_dir(tree, node, CONTROLLER_CPU);
    return r < 0 || cpu < 0 ? r : apply_cpu(tree, cpu, error);
}

int apply_limits(const struct cgroup_tree *tree, const struct cgroup_node *node, struct error *error)
{
    int r = apply_visible_limits(tree, node, error), pids = tree_dir(tree, node, CONTROLLER_PIDS);
    if (r == 0 && pids >= 0 && (r = control_write(pids, "pids.max", MIN(tree->limits.tasks, TASKS_MOST))) < 0)
        return failed(r, "pids.max", "--tasks", error);
    return r;
}
