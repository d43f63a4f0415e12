#include "sandbox/namespaces/shared.h"

#include <linux/sched.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "sandbox/namespaces/spawn.h"

int shared_namespaces_open(const struct plan *plan, struct shared_namespaces **shared, struct error *error)
{
    struct spawned maker;
    int fds[4];
    int r = spawn(plan, NULL, CLONE_NEWNS, child_share, &maker, error);
    if (r < 0)
        return r;
    r = spawn_await(&maker, fds, COUNT(fds), &(unsigned){0}, error);
    struct shared_namespaces *made = NULL;
    if (r == 0) {
        made = xalloc(sizeof *made);
        *made = (struct shared_namespaces){fds[0], fds[1], fds[2], fds[3]};
    }
    if (spawn_end(&maker, error) < 0) {
        shared_namespaces_close(made);
        return -ECHILD;
    }
    if (r == 0)
        *shared = made;
    return r;
}

void shared_namespaces_close(struct shared_namespaces *shared)
{
    if (!shared)
        return;
    fd_close(&shared->user);
    fd_close(&shared->mount);
    fd_close(&shared->network);
    fd_close(&shared->scratch);
    free(shared);
}
