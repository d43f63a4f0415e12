/* The JVM, Node, Go and .NET size their heaps and thread pools from the cgroup that they find themselves in.
 */
#include <sys/sysinfo.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/path.h"
#include "cgroup/defaults.h"
#include "cgroup/tree.h"

/* With cgroup v1, the JVM believes no controller unless these are mounted too. One file of each is enough. */
static const char *const companions[] = {CGROUP_MOUNT "/cpuset/cpuset.cpus",
                                         CGROUP_MOUNT "/cpuacct/cpuacct.usage",
                                         CGROUP_MOUNT "/cpu/cpu.shares"};

/* The default memory limit is half of the machine's, which leaves room for the quarter that runtimes take. */
bool limits_are_tight(const struct limits *limits)
{
    struct sysinfo system = {0};
    sysinfo(&system);
    return limits->memory < (uint64_t)system.totalram * system.mem_unit / 2 - MIB ||
           (!limits->cpu_optional && limits->cpu != LIMIT_NONE);
}

int cgroup_show(struct cgroup *cgroup, struct view *view, struct error *error)
{
    const struct cgroup_tree *tree = cgroup->tree;
    if (!tree->is_shown)
        return 0;
    for (unsigned i = 0; i < cgroup->node.count; i++) {
        const struct hierarchy *hierarchy = &tree->cgroup_parent.hierarchies[i];
        AUTO_FREE char *folder =
            xformat("%s/%s/%s", hierarchy->path, tree->session.name.text, cgroup->node.name.text);
        AUTO_FREE char *source = path_clean("/", folder);
        AUTO_FREE char *place = path_clean(
            CGROUP_MOUNT, tree_is_v1(tree) ? controllers_format(hierarchy->controllers, "").text : ".");
        view_add(view, VIEW_READ, place, source);
    }
    for (size_t i = 0; tree_is_v1(tree) && i < COUNT(companions); i++) {
        AUTO_FREE char *real = view_find(view, companions[i]) ? NULL : realpath(companions[i], NULL);
        if (real)
            view_add(view, VIEW_READ, companions[i], real);
    }
    /* A session's limits are on the folder above. */
    return tree->shared ? apply_visible_limits(tree, &cgroup->node, error) : 0;
}
