#include "sandbox/sandbox.h"

#include <linux/sched.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/kernel.h"
#include "sandbox/namespaces/spawn.h"

int sandbox_landlock_abi(struct error *error)
{
    long abi = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    if (abi > 0)
        return (int)abi;
    return explain_step(STEP_LANDLOCK, abi < 0 ? -errno : -ENOSYS, error);
}

int sandbox_start(const struct plan *plan, struct sandbox **sandbox, struct error *error)
{
    struct exec_args *exec_args =
        mmap(NULL, EXEC_ARGS_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (exec_args == MAP_FAILED)
        return explain_step(STEP_RUNNER, -errno, error);
    struct spawned init;
    int r = spawn(plan, exec_args, CLONE_NEWPID, child_init, &init, error);
    if (r < 0) {
        munmap(exec_args, EXEC_ARGS_SIZE);
        return r;
    }
    *sandbox = xalloc(sizeof **sandbox);
    **sandbox = (struct sandbox){
        .init = init, .exec_args = exec_args, .packed = sizeof *exec_args, .root = -1, .network = -1};
    return 0;
}

/* Copies into the order's memory. NULL once that has run out. */
static void *pack(struct sandbox *sandbox, const void *bytes, size_t length)
{
    size_t start = sandbox->packed;
    sandbox->packed += (length + sizeof(void *) - 1) / sizeof(void *) * sizeof(void *);
    return sandbox->packed > EXEC_ARGS_SIZE ? NULL
                                            : memcpy((char *)sandbox->exec_args + start, bytes, length);
}

static char *pack_text(struct sandbox *sandbox, const char *text)
{
    return text ? pack(sandbox, text, strlen(text) + 1) : NULL;
}

static char **pack_list(struct sandbox *sandbox, char *const *list)
{
    size_t count = 0;
    while (list[count])
        count++;
    char **packed = pack(sandbox, list, (count + 1) * sizeof *list);
    for (size_t i = 0; packed && i < count; i++)
        packed[i] = pack_text(sandbox, list[i]);
    return packed;
}

/* If this fails, init has already reported why, or takes the end-of-file for a failure and reports that. */
static void send_or_hang_up(struct sandbox *sandbox, const struct message *message, const int *fds,
                            size_t count)
{
    if (fd_send(sandbox->init.control, message, sizeof *message, fds, count) < 0)
        shutdown(sandbox->init.control, SHUT_WR);
}

int sandbox_mount(struct sandbox *sandbox, const struct mounts *mounts, bool last, struct error *error)
{
    struct mount_step *steps = pack(sandbox, mounts->steps, mounts->count * sizeof *steps);
    for (size_t i = 0; steps && i < mounts->count; i++) {
        steps[i].path = pack_text(sandbox, steps[i].path);
        steps[i].source = pack_text(sandbox, steps[i].source);
    }
    if (sandbox->packed > EXEC_ARGS_SIZE)
        return error_set(error, E2BIG, "plan mounts", "the view has too many entries");
    send_or_hang_up(sandbox, &(struct message){MESSAGE_MOUNTS, .mounts = {steps, mounts->count, last}}, NULL,
                    0);
    return 0;
}

void sandbox_admit(struct sandbox *sandbox, const struct cgroup_fds *cgroup_fds)
{
    struct message message = {MESSAGE_CGROUP, .has_clone_into = cgroup_fds && cgroup_fds->clone_into >= 0};
    int fds[CGROUP_JOIN_MAX + 1];
    size_t count = 0;
    if (cgroup_fds && message.has_clone_into)
        fds[count++] = cgroup_fds->clone_into;
    for (unsigned i = 0; cgroup_fds && i < cgroup_fds->join_count; i++)
        fds[count++] = cgroup_fds->join[i];
    send_or_hang_up(sandbox, &message, fds, count);
}

int sandbox_await(struct sandbox *sandbox, unsigned *guarantees, struct error *error)
{
    int fds[2];
    int r = spawn_await(&sandbox->init, fds, COUNT(fds), guarantees, error);
    if (r < 0)
        return r;
    sandbox->root = fds[0];
    sandbox->network = fds[1];
    return 0;
}

bool sandbox_is_broken(const struct sandbox *sandbox)
{
    return poll(&(struct pollfd){.fd = sandbox->init.control, .events = POLLIN}, 1, 0) != 0;
}

int sandbox_root(const struct sandbox *sandbox)
{
    return sandbox->root;
}

int sandbox_network(const struct sandbox *sandbox)
{
    return sandbox->network;
}

int sandbox_release(struct sandbox *sandbox, const struct release *release, struct error *error)
{
    struct exec_args *exec_args = sandbox->exec_args;
    exec_args->program = pack_text(sandbox, release->program);
    exec_args->directory = pack_text(sandbox, release->directory);
    exec_args->argv = pack_list(sandbox, release->argv);
    exec_args->environment = pack_list(sandbox, release->environment->items);
    exec_args->terminal = release->terminal;
    if (sandbox->packed > EXEC_ARGS_SIZE)
        return error_set(error, E2BIG, "release the command", "its arguments and variables are too long");

    int fds[3];
    size_t count = 0;
    for (size_t i = 0; i < COUNT(fds); i++)
        if ((exec_args->has_stream[i] = release->streams[i] >= 0))
            fds[count++] = release->streams[i];
    sandbox->released = clock_now();
    int r = fd_send(sandbox->init.control, &(char){RELEASE_BYTE}, 1, fds, count);
    return r < 0 ? explain_step(STEP_RELEASE, r, error) : 0;
}

int sandbox_close(struct sandbox *sandbox, struct error *error)
{
    if (!sandbox)
        return 0;
    fd_close(&sandbox->root);
    fd_close(&sandbox->network);
    munmap(sandbox->exec_args, EXEC_ARGS_SIZE);
    int r = spawn_end(&sandbox->init, error);
    free(sandbox);
    return r;
}
