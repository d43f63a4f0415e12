/* Building a sandbox. Where sandboxes share their scratch space, each is made from a template, which depends
 * on its view. Otherwise init starts at once, and mounts the system while the supervisor plans the rest. */
#include "sandbox/launcher/state.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/socket.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "cgroup/defaults.h"
#include "sandbox/namespaces/planner.h"

#define GOLDEN_STEP 0x9e3779b9U

static void stop(struct backend_state *state)
{
    shutdown(state->launcher.control, SHUT_WR);
}

static int close_state(struct backend_state *state, struct error *error)
{
    int r = peer_end(&state->launcher, error);
    templates_close(state->templates);
    buf_free(&state->system);
    buf_free(&state->proc);
    free(state);
    return r;
}

static int open_state(const struct backend_settings *settings, struct backend_state **state,
                      struct error *error)
{
    struct backend_state *made = *state = xalloc(sizeof *made);
    made->launcher = (struct peer){-1, -1};
    made->layers = settings->layers;
    made->settings = (struct launcher_settings){
        .uid = settings->uid,
        .gid = settings->gid,
        .landlock_abi = settings->landlock_abi,
        .limits = settings->limits,
        .scratch_size = limits_scratch_size(&settings->limits),
    };
    int r = launcher_start(&made->settings, &made->launcher, error);
    return r < 0 || !settings->shared ? r : templates_open(&made->templates, error);
}

static int show_system(struct backend_state *state, const struct view *system, struct error *error)
{
    plan_system(system, &state->system);
    int r = plan_proc(state->settings.uid == 0, &state->proc, error);
    return r < 0 ? r : launcher_map_ids(&state->settings, &state->launcher, error);
}

static int open_shared(struct backend_state *state, const char *name)
{
    return fd_open(templates_scratch(state->templates), name, O_RDONLY | O_DIRECTORY, 0, RESOLVE_NO_SYMLINKS);
}

static void send_mounts(const struct sandbox *sandbox, const struct buf *mounts, bool last)
{
    peer_send(&sandbox->init, (struct message){MESSAGE_MOUNTS, .last = last}, mounts, NULL, 0);
}

static void send_cgroup(const struct sandbox *sandbox, const struct cgroup_fds *cgroup)
{
    struct message message = {MESSAGE_CGROUP, .has_clone_into = cgroup && cgroup->clone_into >= 0};
    int fds[CGROUP_JOIN_MAX + 1];
    size_t count = 0;
    if (cgroup && message.has_clone_into)
        fds[count++] = cgroup->clone_into;
    for (unsigned i = 0; cgroup && i < cgroup->join_count; i++)
        fds[count++] = cgroup->join[i];
    peer_send(&sandbox->init, message, NULL, fds, count);
}

/* Starts init, and sends it the first part of its view. */
static int start_init(struct sandbox *sandbox, int template, struct error *error)
{
    struct backend_state *state = sandbox->state;
    bool runs = sandbox->use == SANDBOX_COMMAND || sandbox->use == SANDBOX_OFFLINE;
    struct start start = {.own_network = sandbox->use == SANDBOX_OFFLINE, .without_landlock = !runs};
    /* So that a pid file which one call leaves names no process of another. Steps of the golden ratio keep
     * the starts as far apart as can be, however many there are. */
    if (state->templates && sandbox->use == SANDBOX_COMMAND)
        start.pid_place = ++state->sandboxes * GOLDEN_STEP;
    int r = launcher_clone(&state->launcher, start, template, &sandbox->init, error);
    if (r < 0)
        return r;
    if (template <0)
        send_mounts(sandbox, &state->system, false);
    send_mounts(sandbox, runs ? &state->proc : NULL, true);
    return 0;
}

static int start(struct backend_state *state, enum sandbox_use use, struct sandbox **sandbox,
                 struct error *error)
{
    *sandbox = xalloc(sizeof **sandbox);
    **sandbox = (struct sandbox){state,         use,          .init = {-1, -1}, .root = -1,
                                 .network = -1, .mounts = -1, .listener = -1};
    return state->templates ? 0 : start_init(*sandbox, -1, error);
}

static int start_from_template(struct sandbox *sandbox, const struct buf *skeleton, struct error *error)
{
    sandbox->generation = templates_generation(sandbox->state->templates);
    AUTO_CLOSE int template = templates_get(sandbox->state, skeleton, error);
    return template <0 ? template : start_init(sandbox, template, error);
}

static int apply(struct sandbox *sandbox, struct view *view, const struct cgroup_fds *cgroup,
                 struct error *error)
{
    AUTO_BUF struct buf skeleton = {0};
    AUTO_BUF struct buf mounts = {0};
    bool shared = sandbox->state->templates;
    /* The skeleton makes the mounts before it read-only, but in a template it comes before those in /proc. */
    if (shared)
        mounts_add(&mounts, MOUNT_FREEZE, 0, "/", NULL);
    bool has_caches = view_has(view, VIEW_CACHE);
    /* Each template hands them on to the next, whatever its view. */
    if (shared || has_caches)
        plan_layers(sandbox->state->layers, MOUNT_LAYER, shared ? &skeleton : &mounts);
    if (has_caches && view_has(view, VIEW_DISPOSABLE_HOME))
        plan_layers(sandbox->state->layers, MOUNT_LAYER_COPY, &mounts);
    int r = plan_view(view, shared, &skeleton, &mounts, error);
    if (r < 0)
        return r;
    if (sandbox->use == SANDBOX_FILES_TO_READ)
        mounts_add(&mounts, MOUNT_FREEZE, 0, "/", NULL);
    if (skeleton.length + mounts.length > PAYLOAD_MAX)
        return error_set(error, E2BIG, "plan mounts", "the view has too many entries");
    if (shared && (r = start_from_template(sandbox, &skeleton, error)) < 0)
        return r;
    send_cgroup(sandbox, cgroup);
    if (!shared)
        send_mounts(sandbox, &skeleton, false);
    send_mounts(sandbox, &mounts, true);
    return 0;
}

static int await(struct sandbox *sandbox, unsigned *guarantees, struct error *error)
{
    int fds[2];
    int r = peer_await(&sandbox->init, &sandbox->state->launcher, fds, COUNT(fds), guarantees, error);
    if (r < 0)
        return r;
    sandbox->root = fds[0];
    sandbox->network = fds[1];
    return peer_await_pidfd(&sandbox->init, &sandbox->state->launcher, error);
}

const struct backend namespaces_backend = {open_state,  show_system, open_shared, stop,
                                           close_state, start,       apply,       await};
