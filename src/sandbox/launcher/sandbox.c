/* A sandbox that is built, up to the release of its command. */
#include "sandbox/launcher/state.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/kernel.h"
#include "cgroup/defaults.h"
#include "sandbox/emulation/emulation.h"
#include "sandbox/mediator/mediator.h"
#include "sandbox/namespaces/template.h"

/* How long the last of a command's processes may take to go, once its init has. */
#define HANGUP_PATIENCE (2 * SECOND)

int backend_open(const struct backend_settings *settings, bool without_namespaces,
                 struct backend_state **state, struct error *error)
{
    struct backend_state *made = *state = xalloc(sizeof *made);
    made->launcher = (struct peer){-1, -1};
    made->layers = settings->layers;
    made->scratch.folder = -1;
    made->settings = (struct launcher_settings){
        .uid = settings->uid,
        .gid = settings->gid,
        .without_namespaces = without_namespaces,
        .landlock_abi = settings->landlock_abi,
        .limits = settings->limits,
        .scratch_size = limits_scratch_size(&settings->limits),
    };
    return launcher_start(&made->settings, &made->launcher, error);
}

void backend_stop(struct backend_state *state)
{
    shutdown(state->launcher.control, SHUT_WR);
}

struct sandbox *sandbox_new(struct backend_state *state, enum sandbox_use use)
{
    struct sandbox *sandbox = xalloc(sizeof *sandbox);
    *sandbox = (struct sandbox){state,         use,          .init = {-1, -1}, .root = -1,
                                .network = -1, .mounts = -1, .listener = -1};
    return sandbox;
}

void sandbox_send_cgroup(const struct sandbox *sandbox, const struct cgroup_fds *cgroup,
                         const struct buf *layers)
{
    struct message message = {MESSAGE_CGROUP, .has_clone_into = cgroup && cgroup->clone_into >= 0};
    int fds[CGROUP_JOIN_MAX + 1];
    size_t count = 0;
    if (cgroup && message.has_clone_into)
        fds[count++] = cgroup->clone_into;
    for (unsigned i = 0; cgroup && i < cgroup->join_count; i++)
        fds[count++] = cgroup->join[i];
    peer_send(&sandbox->init, message, layers, fds, count);
}

int sandbox_await(struct sandbox *sandbox, int *first, int *second, unsigned *guarantees, struct error *error)
{
    int fds[2];
    int r = peer_await(&sandbox->init, &sandbox->state->launcher, fds, COUNT(fds), guarantees, error);
    if (r < 0)
        return r;
    *first = fds[0];
    *second = fds[1];
    return peer_await_pidfd(&sandbox->init, &sandbox->state->launcher, error);
}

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

struct view_root sandbox_root(const struct sandbox *sandbox)
{
    return (struct view_root){sandbox->root, sandbox->map};
}

struct emulation *sandbox_emulation(const struct sandbox *sandbox)
{
    return sandbox->emulation;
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

/* A caller that asked for the listener starts the mediator itself, with its rules. */
static int start_emulation(struct sandbox *sandbox, const struct release *release, struct error *error)
{
    const struct launcher_settings *settings = &sandbox->state->settings;
    emulation_begin(sandbox->emulation, release->streams,
                    sandbox->use == SANDBOX_OFFLINE ? NULL : release->dialer);
    if (release->direct || release->lookups)
        return 0;
    const struct mediator_settings plain = {sandbox_root(sandbox), sandbox->emulation, .uid = settings->uid,
                                            .gid = settings->gid, .file_size = settings->limits.file_size};
    return mediator_start(fd_take(&sandbox->listener), &plain, &sandbox->mediator, error);
}

int sandbox_release(struct sandbox *sandbox, const struct release *release, struct error *error)
{
    AUTO_BUF struct buf payload = {0};
    struct exec_args exec_args = {.terminal = release->terminal,
                                  .answers = release->may_be_covered || release->direct || release->lookups ||
                                             sandbox->emulation,
                                  .mediated = release->direct,
                                  .lookups = release->lookups};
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
    if (r < 0)
        return explain_step(STEP_RELEASE, r, error);
    if (exec_args.answers && (r = await_answer(sandbox, error)) < 0)
        return r;
    return sandbox->emulation ? start_emulation(sandbox, release, error) : 0;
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
    if (sandbox->map)
        return map_add(sandbox->map, path, source, writable, error);
    return add_mount(sandbox, path, source, writable ? 0 : MOUNT_READ_ONLY, error);
}

void sandbox_lose_cover(const struct sandbox *sandbox, const char *path)
{
    if (sandbox->map)
        map_show_host(sandbox->map, path);
}

int sandbox_show(const struct sandbox *sandbox, const char *path, bool is_folder, struct error *error)
{
    if (sandbox->map)
        return map_add(sandbox->map, path, path, false, error);
    return add_mount(sandbox, path, path,
                     MOUNT_READ_ONLY | (is_folder ? MOUNT_ON_NEW_FOLDER : MOUNT_ON_NEW_FILE), error);
}

void sandbox_explain(const struct sandbox *sandbox, bool failed, struct strv *notes)
{
    if (sandbox->emulation)
        emulation_list_notes(sandbox->emulation, failed, notes);
}

int sandbox_end(struct sandbox *sandbox, struct error *error)
{
    if (!sandbox->emulation)
        return peer_end(&sandbox->init, error);
    emulation_end(sandbox->emulation);
    int r = peer_end(&sandbox->init, error);
    AUTO_CLOSE int listener = fd_take(&sandbox->mounts);
    struct pollfd users = {listener};
    if (r < 0 || listener < 0 || sandbox->ended ||
        (TEMP_FAILURE_RETRY(poll(&users, 1, HANGUP_PATIENCE / MILLISECOND)) > 0 && users.revents & POLLHUP))
        return r;
    (void)error_set(error, ECHILD, "end the sandbox",
                    "its init was killed, and processes of the command are left");
    return error_remedy(error, "End them. They can no longer open a file or a connection");
}

int sandbox_close(struct sandbox *sandbox, struct error *error)
{
    if (!sandbox)
        return 0;
    fd_close(&sandbox->listener);
    fd_close(&sandbox->network);
    /* Whoever lets go of a mount last takes it down. That is slow, and so is init's exit. */
    if (!sandbox->emulation)
        fd_close(&sandbox->root);
    int r = sandbox_end(sandbox, error);
    mediator_stop(sandbox->mediator);
    emulation_free(sandbox->emulation);
    map_free(sandbox->map);
    fd_close(&sandbox->root);
    fd_close(&sandbox->mounts);
    free(sandbox);
    return r;
}
