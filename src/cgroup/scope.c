#include "cgroup/scope.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/process.h"
#include "cgroup/claim.h"

#define STEP "start systemd scope"
/* Longer than the helper's own, so that its message is the one that is shown. */
#define HELPER_PATIENCE (30 * SECOND)

bool systemd_is_running(void)
{
    return access("/run/systemd/system", F_OK) == 0;
}

/* A manager's own socket speaks D-Bus with no daemon between. One that a call could have made is passed over.
 */
static char *socket_in(const char *runtime, const struct strv *writable)
{
    AUTO_FREE char *path = xformat("%s/systemd/private", runtime);
    AUTO_FREE char *real = runtime[0] == '/' ? realpath(path, NULL) : NULL;
    struct stat status;
    bool usable = real && stat(real, &status) == 0 && S_ISSOCK(status.st_mode) &&
                  status.st_uid == geteuid() && !path_within(real, writable);
    return usable ? TAKE(real) : NULL;
}

static char *find_manager(const struct strv *writable)
{
    if (geteuid() == 0)
        return socket_in("/run", writable);
    const char *runtime = getenv("XDG_RUNTIME_DIR");
    char *path = runtime ? socket_in(runtime, writable) : NULL;
    /* MCP clients and cron start their children without the variable. */
    AUTO_FREE char *usual = xformat("/run/user/%u", geteuid());
    return path ? path : socket_in(usual, writable);
}

static int no_manager(const char *detail, struct error *error)
{
    (void)error_set(error, ECONNREFUSED, STEP,
                    "there is no user bus: no systemd manager answers for user %u, as under cron, su or ssh "
                    "without pam_systemd (%s)",
                    geteuid(), detail);
    return error_remedy(
        error,
        "Start stile from a login session (Debian: install libpam-systemd), keep a manager running "
        "with `loginctl enable-linger %u`, or start stile as a service with Delegate=yes",
        geteuid());
}

static int judge(const siginfo_t *how, const char *detail, struct error *error)
{
    int status = how->si_code == CLD_EXITED ? how->si_status : -1;
    if (status == SCOPE_STARTED || status == SCOPE_NOT_NEEDED)
        return status;
    if (status == SCOPE_UNREACHABLE)
        return no_manager(detail, error);
    if (status == SCOPE_REFUSED) {
        (void)error_set(error, EPERM, STEP, "systemd refused the scope: %s", detail);
        return error_remedy(error,
                            "See why with `journalctl %s-e`, or start stile as a service with Delegate=yes",
                            geteuid() ? "--user " : "");
    }
    (void)error_set(error, EIO, STEP, "the stile-scope helper failed: %s",
                    detail[0] ? detail : "it said nothing");
    return error_remedy(error, "Install stile again, with libsystemd");
}

static int run_helper(char *helper, char *manager, const char *unit, struct scope_wait_task while_waiting,
                      struct error *error)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return error_system(error, STEP, "cannot make a pipe");
    AUTO_CLOSE int output = ends[0];
    AUTO_CLOSE int helper_end = ends[1];
    AUTO_FREE char *scope = xformat("%s.scope", claim_name().text);
    AUTO_FREE char *self = xformat("%d", getpid());
    char *const argv[] = {helper, manager, scope, self, (char *)unit, NULL}, *const environment[] = {NULL};
    const int fds[] = {-1, helper_end, helper_end};
    AUTO_CLOSE int pidfd = program_start(helper, argv, environment, fds, COUNT(fds), error);
    if (pidfd < 0)
        return pidfd;
    if (while_waiting.run)
        while_waiting.run(while_waiting.context);
    siginfo_t how = {0};
    int r = pidfd_reap(pidfd, clock_now() + HELPER_PATIENCE, &how);
    if (r == -ETIMEDOUT && pidfd_signal(pidfd, SIGKILL) == 0)
        r = pidfd_reap(pidfd, clock_now() + HELPER_PATIENCE, &how);
    if (r < 0)
        return error_from(error, r, STEP, "cannot wait for %s", helper);
    char detail[400] = {0};
    if (read(output, detail, sizeof detail - 1) > 0)
        *strchrnul(detail, '\n') = '\0';
    return judge(&how, detail, error);
}

int scope_enter(const char *unit, const struct strv *writable, struct scope_wait_task while_waiting,
                struct error *error)
{
    AUTO_FREE char *manager = find_manager(writable);
    if (!manager)
        return no_manager("its socket is missing", error);
    AUTO_FREE char *helper = NULL;
    int r = program_find_helper("stile-scope", &helper, error);
    return r < 0 ? r : run_helper(helper, manager, unit, while_waiting, error);
}
