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
#include "sandbox/spawn.h"

int sandbox_landlock_abi(struct error *error)
{
    long abi = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    if (abi > 0)
        return (int)abi;
    return explain_failure(&(struct message){.step = STEP_LANDLOCK, .number = abi < 0 ? errno : ENOSYS}, NULL, error);
}

int sandbox_start(const struct plan *plan, struct sandbox **sandbox, struct error *error)
{
    struct order *order =
        mmap(NULL, ORDER_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (order == MAP_FAILED)
        return explain_failure(&(struct message){.step = STEP_RUNNER, .number = errno}, NULL, error);
    struct spawned init;
    int r = spawn(plan, order, CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS, child_init, &init, error);
    if (r < 0) {
        munmap(order, ORDER_SIZE);
        return r;
    }
    *sandbox = xalloc(sizeof **sandbox);
    **sandbox = (struct sandbox){.init = init, .plan = plan, .order = order, .root = -1, .network = -1};
    return 0;
}

void sandbox_admit(struct sandbox *sandbox, const struct cgroup_door *door)
{
    struct message message = {.kind = MESSAGE_DOOR, .number = door && door->clone_into >= 0};
    int fds[CGROUP_JOIN_MAX + 1];
    size_t count = 0;
    if (message.number)
        fds[count++] = door->clone_into;
    for (unsigned i = 0; door && i < door->join_count; i++)
        fds[count++] = door->join[i];
    /* Init takes end-of-file for a failure, and reports it. */
    if (fd_send(sandbox->init.control, &message, sizeof message, fds, count) < 0)
        shutdown(sandbox->init.control, SHUT_WR);
}

int sandbox_await(struct sandbox *sandbox, struct error *error)
{
    int fds[2];
    int r = spawn_await(&sandbox->init, TAKE(sandbox->plan), fds, COUNT(fds), error);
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

/* Hands out the order's memory from its start. Once it has run out, `full` stays set. */
struct packer {
    char *next, *end;
    bool full;
};

static void *pack(struct packer *packer, const void *bytes, size_t length)
{
    size_t room = (length + sizeof(void *) - 1) / sizeof(void *) * sizeof(void *);
    if (packer->full || room > (size_t)(packer->end - packer->next)) {
        packer->full = true;
        return NULL;
    }
    packer->next += room;
    return memcpy(packer->next - room, bytes, length);
}

static char *pack_text(struct packer *packer, const char *text)
{
    return pack(packer, text, strlen(text) + 1);
}

static char **pack_list(struct packer *packer, char *const *list)
{
    size_t count = 0;
    while (list[count])
        count++;
    char **packed = pack(packer, list, (count + 1) * sizeof *list);
    for (size_t i = 0; packed && i < count; i++)
        packed[i] = pack_text(packer, list[i]);
    return packed;
}

int sandbox_release(struct sandbox *sandbox, const struct release *release, struct error *error)
{
    struct order *order = sandbox->order;
    struct packer packer = {(char *)(order + 1), (char *)order + ORDER_SIZE};
    order->program = pack_text(&packer, release->program);
    order->directory = pack_text(&packer, release->directory);
    order->argv = pack_list(&packer, release->argv);
    order->environment = pack_list(&packer, release->environment->items);
    order->terminal = release->terminal;
    if (packer.full)
        return error_set(error, E2BIG, "release the command", "its arguments and variables are too long");

    int fds[3];
    size_t count = 0;
    for (size_t i = 0; i < COUNT(fds); i++)
        if ((order->has_stream[i] = release->streams[i] >= 0))
            fds[count++] = release->streams[i];
    sandbox->released = clock_now();
    int r = fd_send(sandbox->init.control, &(char){RELEASE_BYTE}, 1, fds, count);
    return r < 0 ? explain_failure(&(struct message){.step = STEP_RELEASE, .number = -r}, NULL, error) : 0;
}

int sandbox_close(struct sandbox *sandbox, struct error *error)
{
    if (!sandbox)
        return 0;
    fd_close(&sandbox->root);
    fd_close(&sandbox->network);
    munmap(sandbox->order, ORDER_SIZE);
    int r = spawn_end(&sandbox->init, error);
    free(sandbox);
    return r;
}
