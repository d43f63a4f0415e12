/* A sandbox that is built, up to the release of its command. */
#include "sandbox/launcher/state.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/kernel.h"

int sandbox_landlock_abi(struct error *error)
{
    long abi = syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION);
    if (abi > 0)
        return (int)abi;
    return explain_step(STEP_LANDLOCK, abi < 0 ? -errno : -ENOSYS, error);
}

bool sandbox_is_current(const struct sandbox *sandbox)
{
    struct templates *templates = sandbox->state->templates;
    return poll(&(struct pollfd){.fd = sandbox->init.control, .events = POLLIN}, 1, 0) == 0 &&
           (!templates || sandbox->generation == templates_generation(templates));
}

int sandbox_root(const struct sandbox *sandbox)
{
    return sandbox->root;
}

int sandbox_network(const struct sandbox *sandbox)
{
    return sandbox->network;
}

/* Returns how many it added. */
static size_t add_texts(struct buf *payload, const char *const *texts)
{
    size_t count = 0;
    for (; texts && texts[count]; count++)
        buf_add(payload, texts[count], strlen(texts[count]) + 1);
    return count;
}

static int await_answer(struct sandbox *sandbox, struct error *error)
{
    int fds[2];
    unsigned guarantees = 0;
    int r = peer_await(&sandbox->init, &sandbox->state->launcher, fds, COUNT(fds), &guarantees, error);
    if (r < 0)
        return r;
    if (!(guarantees & GUARANTEE_MEDIATOR))
        fd_close(&fds[1]);
    sandbox->mounts = fds[0];
    sandbox->listener = fds[1];
    return 0;
}

int sandbox_release(struct sandbox *sandbox, const struct release *release, struct error *error)
{
    AUTO_BUF struct buf payload = {0};
    struct exec_args exec_args = {.terminal = release->terminal,
                                  .answers = release->may_be_covered || release->direct || release->observed,
                                  .mediated = release->direct,
                                  .observed = release->observed};
    add_texts(&payload, (const char *[]){release->program, release->directory, NULL});
    exec_args.argument_count = add_texts(&payload, (const char *const *)release->argv);
    exec_args.variable_count = add_texts(&payload, (const char *const *)release->environment->items);
    exec_args.direct_count =
        add_texts(&payload, release->direct ? (const char *const *)release->direct->items : NULL);
    if (payload.length + (exec_args.argument_count + exec_args.variable_count) * sizeof(char *) > PAYLOAD_MAX)
        return error_set(error, E2BIG, "release the command", "its arguments and variables are too long");

    int fds[3];
    size_t count = 0;
    for (size_t i = 0; i < COUNT(fds); i++)
        if ((exec_args.has_stream[i] = release->streams[i] >= 0))
            fds[count++] = release->streams[i];
    if (sandbox->state->templates && sandbox->use == SANDBOX_COMMAND)
        templates_refresh_layers(sandbox->state->templates);
    sandbox->has_terminal = release->terminal >= 0;
    sandbox->released = clock_now();
    int r = peer_send(&sandbox->init, (struct message){MESSAGE_RELEASE, .exec_args = exec_args}, &payload,
                      fds, count);
    return r < 0               ? explain_step(STEP_RELEASE, r, error)
           : exec_args.answers ? await_answer(sandbox, error)
                               : 0;
}

int sandbox_take_listener(struct sandbox *sandbox)
{
    return fd_take(&sandbox->listener);
}

static int add_mount(const struct sandbox *sandbox, const char *path, const char *source, unsigned flags,
                     struct error *error)
{
    struct peer maker;
    AUTO_BUF struct buf mounts = {0};
    int fds[] = {-1, -1};
    mounts_add(&mounts, source ? MOUNT_BIND : MOUNT_REBIND, flags, path, source);
    int r = sandbox->mounts < 0 ? explain_step(STEP_MOUNT, -EBADF, error)
                                : launcher_clone(&sandbox->state->launcher, (struct start){.covers = true},
                                                 sandbox->mounts, &maker, error);
    if (r < 0)
        return r;
    peer_send(&maker, (struct message){MESSAGE_MOUNTS, .last = true}, &mounts, NULL, 0);
    r = peer_await(&maker, &sandbox->state->launcher, fds, COUNT(fds), NULL, error);
    fd_close(&fds[0]);
    fd_close(&fds[1]);
    return peer_end(&maker, error) < 0 ? -ECHILD : r;
}

int sandbox_cover(const struct sandbox *sandbox, const char *path, const char *source, bool writable,
                  struct error *error)
{
    return add_mount(sandbox, path, source, writable ? 0 : MOUNT_READ_ONLY, error);
}

int sandbox_show(const struct sandbox *sandbox, const char *path, bool is_folder, struct error *error)
{
    return add_mount(sandbox, path, path,
                     MOUNT_READ_ONLY | (is_folder ? MOUNT_ON_NEW_FOLDER : MOUNT_ON_NEW_FILE), error);
}

int sandbox_close(struct sandbox *sandbox, struct error *error)
{
    if (!sandbox)
        return 0;
    fd_close(&sandbox->root);
    fd_close(&sandbox->network);
    fd_close(&sandbox->mounts);
    fd_close(&sandbox->listener);
    int r = peer_end(&sandbox->init, error);
    free(sandbox);
    return r;
}
