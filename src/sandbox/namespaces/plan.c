#include "sandbox/namespaces/plan.h"

#include "base/alloc.h"

void mounts_add(struct mounts *mounts, enum mount_action action, unsigned flags, const char *path,
                const char *source)
{
    if (mounts->count % 64 == 0)
        mounts->steps = xresize(mounts->steps, mounts->count + 64, sizeof *mounts->steps);
    mounts->steps[mounts->count++] = (struct mount_step){action, flags, xstrdup(path[1] ? path + 1 : "."),
                                                         source ? xstrdup(source) : NULL};
}

void mounts_free(struct mounts *mounts)
{
    for (size_t i = 0; i < mounts->count; i++) {
        free(mounts->steps[i].path);
        free(mounts->steps[i].source);
    }
    free(mounts->steps);
    *mounts = (struct mounts){0};
}
