/* A sandbox without namespaces. Landlock lets the command start the view's programs, and nothing else: it can
 * open no other file, make no connection and, from ABI 6, signal no outside process. The filter hands every
 * such call to the mediator, which does it in the command's place, by the map. See sandbox/emulation. */
#include "sandbox/launcher/state.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/kernel.h"
#include "base/process.h"
#include "sandbox/emulation/emulation.h"
#include "sandbox/emulation/listeners.h"

#define STEP "confine without namespaces"

/* Processes are told apart by their folders in /proc, so its numbers must be those that stile has. */
static int check_proc(struct error *error)
{
    AUTO_BUF struct buf status = {0};
    AUTO_FREE char *line = xformat("\nNSpid:\t%d\n", getpid());
    if (file_read(AT_FDCWD, "/proc/self/status", MIB, &status) == 0 && strstr(buf_text(&status), line))
        return 0;
    (void)error_set(error, ENOTSUP, STEP, "/proc is missing, or belongs to another pid namespace");
    return error_remedy(error, "Mount a /proc of this one");
}

static int open_state(const struct backend_settings *settings, struct backend_state **state,
                      struct error *error)
{
    int r = backend_open(settings, true, state, error);
    if (r < 0 || (r = check_proc(error)) < 0)
        return r;
    struct map_scratch *scratch = &(*state)->scratch;
    *scratch = (struct map_scratch){open(settings->scratch, O_RDONLY | O_DIRECTORY | O_CLOEXEC),
                                    xstrdup(settings->scratch), settings->uid, settings->gid};
    if (scratch->folder < 0 ||
        (settings->uid != geteuid() && fchown(scratch->folder, settings->uid, settings->gid) < 0))
        return error_system(error, STEP, "cannot use %s", settings->scratch);
    /* For the mediators. The launcher has started, so commands keep the caller's. */
    fd_raise_limit();
    (*state)->listeners = listeners_new();
    return 0;
}

static int close_state(struct backend_state *state, struct error *error)
{
    int r = peer_end(&state->launcher, error);
    listeners_free(state->listeners);
    fd_close(&state->scratch.folder);
    free(state->scratch.path);
    free(state);
    return r;
}

static int show_system(struct backend_state *state, const struct view *system, struct error *error)
{
    (void)state, (void)system, (void)error;
    return 0;
}

static int open_shared(struct backend_state *state, const char *name)
{
    const struct map_scratch *scratch = &state->scratch;
    if (mkdirat(scratch->folder, name, 0755) == 0 && scratch->uid != geteuid() &&
        fchownat(scratch->folder, name, scratch->uid, scratch->gid, AT_SYMLINK_NOFOLLOW) < 0)
        return -errno;
    return fd_open(scratch->folder, name, O_RDONLY | O_DIRECTORY, 0, RESOLVE_NO_SYMLINKS);
}

static bool runs(const struct sandbox *sandbox)
{
    return sandbox->use == SANDBOX_COMMAND || sandbox->use == SANDBOX_OFFLINE;
}

static int start(struct backend_state *state, enum sandbox_use use, struct sandbox **sandbox,
                 struct error *error)
{
    *sandbox = sandbox_new(state, use);
    int r = runs(*sandbox) ? launcher_clone(&state->launcher, (struct start){0}, -1, &(*sandbox)->init, error)
                           : 0;
    (*sandbox)->init.is_subreaper = true;
    return r;
}

/* The runner opens the null device for a stream that it is not given. */
static int open_ruleset(int abi)
{
    struct landlock_handled everything = landlock_everything(abi);
    AUTO_CLOSE int ruleset = (int)syscall(SYS_landlock_create_ruleset, &everything, sizeof everything, 0);
    AUTO_CLOSE int null = ruleset < 0 ? -1 : open("/dev/null", O_PATH | O_CLOEXEC);
    struct landlock_path_beneath_attr rule = {LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_WRITE_FILE |
                                                  (everything.files & LANDLOCK_ACCESS_FS_IOCTL_DEV),
                                              null};
    return null < 0 || syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0) < 0
               ? -errno
               : fd_take(&ruleset);
}

static void give_cgroup(struct sandbox *sandbox, const struct cgroup_fds *cgroup)
{
    if (runs(sandbox) && !sandbox->has_cgroup)
        sandbox_send_cgroup(sandbox, cgroup, NULL);
    sandbox->has_cgroup = true;
}

static int apply(struct sandbox *sandbox, struct view *view, const struct cgroup_fds *cgroup,
                 struct error *error)
{
    struct backend_state *state = sandbox->state;
    AUTO_CLOSE int ruleset = runs(sandbox) ? open_ruleset(state->settings.landlock_abi) : -1;
    if (runs(sandbox) && ruleset < 0)
        return explain_step(STEP_LANDLOCK, ruleset, error);
    if ((sandbox->root = open("/", O_PATH | O_CLOEXEC)) < 0)
        return explain_step(STEP_DESCRIPTORS, -errno, error);
    give_cgroup(sandbox, cgroup);
    if (sandbox->use == SANDBOX_COMMAND)
        emulation_add_preload(view);
    int r = map_plan(view, &state->scratch, ++state->sandboxes, ruleset, &sandbox->map, error);
    if (r < 0 || !runs(sandbox))
        return r;
    peer_send(&sandbox->init, (struct message){MESSAGE_RULESET}, NULL, &ruleset, 1);
    return 0;
}

static int await(struct sandbox *sandbox, unsigned *guarantees, struct error *error)
{
    struct backend_state *state = sandbox->state;
    AUTO_CLOSE int first = -1, second = -1;
    *guarantees = 0;
    int r = runs(sandbox) ? sandbox_await(sandbox, &first, &second, guarantees, error) : 0;
    if (r < 0 || !runs(sandbox))
        return r;
    pid_t init = pidfd_number(sandbox->init.pidfd);
    if (init < 0)
        return explain_step(STEP_RUNNER, init, error);
    sandbox->emulation =
        emulation_new(sandbox->map, init, sandbox->use == SANDBOX_OFFLINE ? NULL : state->listeners);
    /* The release fails unless the mediator gets its listener. */
    *guarantees |= GUARANTEE_MEDIATOR | GUARANTEE_UNIX_SOCKETS;
    return 0;
}

const struct backend landlock_backend = {GUARANTEE_LANDLOCK | GUARANTEE_MEDIATOR,
                                         0,
                                         open_state,
                                         show_system,
                                         open_shared,
                                         backend_stop,
                                         close_state,
                                         start,
                                         apply,
                                         await,
                                         give_cgroup};
