#include "sandbox/plan.h"

#include "base/alloc.h"

void plan_add(struct plan *plan, enum mount_action action, unsigned flags, const char *path, const char *source)
{
    if (plan->mount_count % 64 == 0)
        plan->mounts = xresize(plan->mounts, plan->mount_count + 64, sizeof *plan->mounts);
    plan->mounts[plan->mount_count++] =
        (struct mount_step){action, flags, xstrdup(path[1] ? path + 1 : "."), source ? xstrdup(source) : NULL};
}

void plan_free(struct plan *plan)
{
    for (size_t i = 0; i < plan->mount_count; i++) {
        free(plan->mounts[i].path);
        free(plan->mounts[i].source);
    }
    free(plan->mounts);
    *plan = (struct plan){0};
}
