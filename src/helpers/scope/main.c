/* stile-scope SOCKET SCOPE PARENT [UNIT]: asks the systemd manager behind SOCKET to put this helper's parent
 * into a new delegated scope, and waits until it has; unless UNIT, which the parent is in, is delegated
 * already. It is a program of its own so that stile does not load libsystemd at each start. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <systemd/sd-bus.h>
#include <unistd.h>

#include "base/clock.h"
#include "cgroup/scope.h"

#define MANAGER "org.freedesktop.systemd1"
#define MANAGER_PATH "/org/freedesktop/systemd1"
#define MANAGER_INTERFACE "org.freedesktop.systemd1.Manager"
#define PATIENCE (25 * SECOND)

static int report(enum scope_status status, const char *what, const char *why)
{
    printf("%s: %s\n", what, why);
    return (int)status;
}

static int connect_manager(const char *path, sd_bus **bus)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (snprintf(address.sun_path, sizeof address.sun_path, "%s", path) >= (int)sizeof address.sun_path)
        return -ENAMETOOLONG;
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof address) < 0)
        return -errno;
    int r;
    if ((r = sd_bus_new(bus)) < 0 || (r = sd_bus_set_fd(*bus, fd, fd)) < 0 ||
        (r = sd_bus_set_method_call_timeout(*bus, PATIENCE)) < 0)
        return r;
    return sd_bus_start(*bus);
}

/* The manager tells every direct connection of each job's end, without being asked. */
static int await_job(sd_bus *bus, const char *unit)
{
    int64_t deadline = clock_now() + PATIENCE;
    for (;;) {
        AUTO(sd_bus_message_unrefp) sd_bus_message *message = NULL;
        const char *subject, *result;
        int r = sd_bus_process(bus, &message);
        if (message && sd_bus_message_is_signal(message, MANAGER_INTERFACE, "JobRemoved") > 0 &&
            sd_bus_message_read(message, "uoss", NULL, NULL, &subject, &result) > 0 &&
            strcmp(subject, unit) == 0)
            return strcmp(result, "done") == 0 ? SCOPE_STARTED
                                               : report(SCOPE_REFUSED, "its job ended as", result);
        int64_t left = deadline - clock_now();
        if (r == 0 && left > 0)
            r = sd_bus_wait(bus, (uint64_t)left);
        if (r < 0 || left <= 0)
            return report(SCOPE_UNREACHABLE, "no word of the scope", strerror(r < 0 ? -r : ETIMEDOUT));
    }
}

static int start_scope(sd_bus *bus, const char *unit, pid_t member)
{
    AUTO(sd_bus_error_free) sd_bus_error refusal = SD_BUS_ERROR_NULL;
    /* The manager's default for TasksMax would cap the supervisor, and undercut a larger --tasks. */
    // clang-format off
    int r = sd_bus_call_method(bus, MANAGER, MANAGER_PATH, MANAGER_INTERFACE, "StartTransientUnit", &refusal, NULL,
                               "ssa(sv)a(sa(sv))", unit, "fail", 5,
                               "Description", "s", "stile sandbox",
                               "PIDs", "au", 1, (uint32_t)member,
                               "Delegate", "b", 1,
                               "CollectMode", "s", "inactive-or-failed",
                               "TasksMax", "t", UINT64_MAX,
                               0);
    // clang-format on
    if (r >= 0)
        return await_job(bus, unit);
    if (r == -ETIMEDOUT || r == -ECONNRESET || r == -ENOTCONN)
        return report(SCOPE_UNREACHABLE, "no answer", strerror(-r));
    return report(SCOPE_REFUSED, refusal.name ? refusal.name : "error",
                  refusal.message ? refusal.message : strerror(-r));
}

/* A user's manager leaves no mark on the cgroups that it delegates, so it has to be asked. */
static bool is_delegated(sd_bus *bus, const char *unit)
{
    const char *kind = strrchr(unit, '.');
    const char *interface = kind && strcmp(kind, ".scope") == 0 ? MANAGER ".Scope" : MANAGER ".Service";
    char *path = NULL;
    int delegated = 0;
    bool answered =
        sd_bus_path_encode(MANAGER_PATH "/unit", unit, &path) >= 0 &&
        sd_bus_get_property_trivial(bus, MANAGER, path, interface, "Delegate", NULL, 'b', &delegated) >= 0;
    free(path);
    return answered && delegated;
}

int main(int argc, char **argv)
{
    if (argc != 4 && argc != 5)
        return report(SCOPE_MISUSED, "stile-scope", "this is a helper of stile, and is not run by hand");
    /* Once stile has died, its number and this helper's parent are somebody else, who must not be moved. */
    pid_t parent = (pid_t)strtol(argv[3], NULL, 10);
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || getppid() != parent)
        return report(SCOPE_MISUSED, argv[3], "that process is not this helper's parent");
    AUTO(sd_bus_close_unrefp) sd_bus *bus = NULL;
    int r = connect_manager(argv[1], &bus);
    if (r < 0)
        return report(SCOPE_UNREACHABLE, argv[1], strerror(-r));
    return argv[4] && is_delegated(bus, argv[4]) ? SCOPE_NOT_NEEDED : start_scope(bus, argv[2], parent);
}
