/* Building a sandbox. Where sandboxes share their scratch space, each is made from a template, which depends
 * on its view. Otherwise init starts at once, and mounts the system while the supervisor plans the rest. */
#include "sandbox/namespaces/template.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "sandbox/namespaces/planner.h"

#define GOLDEN_STEP 0x9e3779b9U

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
    int r = backend_open(settings, false, state, error);
    return r < 0 || !settings->shared ? r : templates_open(&(*state)->templates, error);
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
    *sandbox = sandbox_new(state, use);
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
    AUTO_BUF struct buf mounts = {0}, layers = {0};
    bool shared = sandbox->state->templates;
    /* The skeleton makes the mounts before it read-only, but in a template it comes before those in /proc. */
    if (shared)
        mounts_add(&mounts, MOUNT_FREEZE, 0, "/", NULL);
    plan_layers(sandbox->state->layers, view, shared ? &skeleton : NULL, &layers);
    int r = plan_view(view, shared, &skeleton, &mounts, error);
    if (r < 0)
        return r;
    if (sandbox->use == SANDBOX_FILES_TO_READ)
        mounts_add(&mounts, MOUNT_FREEZE, 0, "/", NULL);
    if (skeleton.length + mounts.length > PAYLOAD_MAX)
        return error_set(error, E2BIG, "plan mounts", "the view has too many entries");
    if (shared && (r = start_from_template(sandbox, &skeleton, error)) < 0)
        return r;
    sandbox_send_cgroup(sandbox, cgroup, &layers);
    if (!shared)
        send_mounts(sandbox, &skeleton, false);
    send_mounts(sandbox, &mounts, true);
    return 0;
}

static int await(struct sandbox *sandbox, unsigned *guarantees, struct error *error)
{
    return sandbox_await(sandbox, &sandbox->root, &sandbox->network, guarantees, error);
}

const struct backend namespaces_backend = {GUARANTEES_NAMESPACES,
                                           GUARANTEE_MOUNT_NAMESPACE,
                                           open_state,
                                           show_system,
                                           open_shared,
                                           backend_stop,
                                           close_state,
                                           start,
                                           apply,
                                           await};
