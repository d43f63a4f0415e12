#include "base/process.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/close_range.h>
#include <linux/sched.h>
#include <poll.h>
#include <sched.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/kernel.h"
#include "base/path.h"

#define PROGRAM_FDS_MAX 16
#define DEATH_TIME (5 * SECOND)

int pidfd_signal(int pidfd, int signal)
{
    return syscall(SYS_pidfd_send_signal, pidfd, signal, NULL, 0) < 0 ? -errno : 0;
}

int pidfd_number(int pidfd)
{
    AUTO_FREE char *about = xformat("/proc/self/fdinfo/%d", pidfd);
    AUTO_BUF struct buf text = {0};
    int r = file_read(AT_FDCWD, about, 4 * KIB, &text);
    if (r < 0)
        return r;
    const char *line = strstr(buf_text(&text), "Pid:");
    long number = line ? strtol(line + strlen("Pid:"), NULL, 10) : 0;
    return number > 0 ? (int)number : -ESRCH;
}

int pidfd_reap(int pidfd, int64_t deadline, siginfo_t *how)
{
    struct pollfd exited = {.fd = pidfd, .events = POLLIN};
    siginfo_t ignored;
    int ready = TEMP_FAILURE_RETRY(poll(&exited, 1, clock_poll_timeout(deadline)));
    if (ready <= 0)
        return ready < 0 ? -errno : -ETIMEDOUT;
    return TEMP_FAILURE_RETRY(waitid(P_PIDFD, (id_t)pidfd, how ? how : &ignored, WEXITED | __WALL)) < 0
               ? -errno
               : 0;
}

bool pidfd_kill(int *pidfd, siginfo_t *how)
{
    if (*pidfd < 0)
        return true;
    /* The result of kill is ignored: only a successful wait proves that the child is dead. */
    int signalled = pidfd_signal(*pidfd, SIGKILL);
    int reaped = pidfd_reap(*pidfd, clock_now() + DEATH_TIME, how);
    (void)signalled;
    fd_close(pidfd);
    return reaped == 0 || reaped == -ECHILD; /* dead, and reaped by the kernel: SIGCHLD is ignored */
}

bool process_is_stopped(pid_t pid)
{
    AUTO_FREE char *path = xformat("/proc/%d/status", pid);
    AUTO_BUF struct buf status = {0};
    return file_read(AT_FDCWD, path, 64 * KIB, &status) == 0 && strstr(buf_text(&status), "\nState:\tT");
}

struct cpu_move cpu_move_plan(void)
{
    struct cpu_move move = {0};
    int own = sched_getcpu();
    if (own < 0 || sched_getaffinity(0, sizeof move.allowed, &move.allowed) < 0)
        return move;
    move.others = move.allowed;
    CPU_CLR(own, &move.others);
    return move;
}

int cpu_move_apply(const struct cpu_move *move, pid_t child)
{
    if (!CPU_COUNT(&move->others) || sched_setaffinity(child, sizeof move->others, &move->others) < 0)
        return 0;
    return sched_setaffinity(child, sizeof move->allowed, &move->allowed) < 0 ? -errno : 0;
}

/* Whether the path, or any folder on the way to it, resolves to a place within `writable`. */
static bool passes_through(const char *path, const struct strv *writable)
{
    AUTO_FREE char *real = realpath(path, NULL);
    if (!real || path_within(real, writable))
        return true;
    AUTO_FREE char *parent = path_parent(path);
    return parent[1] && passes_through(parent, writable);
}

static bool is_program(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
}

char *program_find(const char *name, const struct strv *writable)
{
    AUTO_STRV struct strv folders = {0};
    const char *search = getenv("PATH");
    strv_split(&folders, search ? search : "", ':');
    strv_split(&folders, "/usr/bin:/bin:/usr/sbin:/sbin:/run/current-system/sw/bin", ':');
    STRV_FOREACH (folder, &folders) {
        AUTO_FREE char *path = path_join(folder, name);
        if (folder[0] == '/' && is_program(path) && !passes_through(path, writable))
            return realpath(path, NULL);
    }
    return NULL;
}

int program_find_helper(const char *name, char **path, struct error *error)
{
    static const char *const places[] = {".", "../libexec/stile"};
    AUTO_FREE char *self = realpath("/proc/self/exe", NULL);
    AUTO_FREE char *folder = path_parent(self ? self : "/usr/bin/stile");
    for (size_t i = 0; i < COUNT(places); i++) {
        AUTO_FREE char *candidate = xformat("%s/%s/%s", folder, places[i], name);
        if (is_program(candidate) && (*path = realpath(candidate, NULL)))
            return 0;
    }
    (void)error_set(error, ENOENT, "find helper", "%s is neither in %s nor in ../libexec/stile", name,
                    folder);
    return error_remedy(error, "Install stile again");
}

/* Runs in the child. Returns only on failure, with errno set. ThreadSanitizer does not know of this fork, and
 * would take `open` and `dup2` for races with the parent's threads. */
static void become(const char *path, char *const argv[], char *const environment[], const int *fds,
                   size_t count)
{
    int moved[PROGRAM_FDS_MAX];
    for (size_t i = 0; i < count; i++) {
        int fd = fds[i] < 0 ? (int)syscall(SYS_openat, AT_FDCWD, "/dev/null", O_RDWR | O_CLOEXEC) : fds[i];
        if ((moved[i] = fcntl(fd, F_DUPFD_CLOEXEC, PROGRAM_FDS_MAX)) < 0)
            return;
    }
    for (size_t i = 0; i < count; i++)
        if (syscall(SYS_dup3, moved[i], (int)i, 0) < 0)
            return;
    sigset_t none;
    sigemptyset(&none);
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    if (setsid() < 0 || close_range((unsigned)count, ~0U, CLOSE_RANGE_CLOEXEC) < 0 ||
        sigprocmask(SIG_SETMASK, &none, NULL) < 0)
        return;
    execve(path, argv, environment);
}

static int start(const char *path, char *const argv[], char *const environment[], const int *fds,
                 size_t count, const int *user, const char *directory, struct error *error)
{
    int ends[2], pidfd = -1, code = 0;
    if (count > PROGRAM_FDS_MAX)
        return error_set(error, EINVAL, "start program", "too many descriptors for %s", path);
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_system(error, "start program", "cannot make a pipe");
    AUTO_CLOSE int report = ends[0];
    AUTO_CLOSE int reporter = fcntl(ends[1], F_DUPFD_CLOEXEC, PROGRAM_FDS_MAX);
    fd_close(&ends[1]);
    /* Containers refuse clone3. */
    long pid = reporter < 0 ? -1 : syscall(SYS_clone, CLONE_PIDFD | SIGCHLD, 0, &pidfd, 0, 0);
    if (pid < 0)
        return error_system(error, "start program", "cannot start %s", path);
    if (pid == 0) {
        if ((!user || setns(*user, CLONE_NEWUSER) == 0) && (!directory || chdir(directory) == 0))
            become(path, argv, environment, fds, count);
        code = errno;
        _exit(fd_write_all(reporter, &code, sizeof code) < 0 ? 126 : 127);
    }
    fd_close(&reporter);
    if (TEMP_FAILURE_RETRY(read(report, &code, sizeof code)) <= 0)
        return pidfd;
    int reaped = pidfd_reap(pidfd, 0, NULL);
    fd_close(&pidfd);
    return error_from(error, reaped < 0 ? reaped : -code, "start program", "cannot run %s", path);
}

int program_start(const char *path, char *const argv[], char *const environment[], const int *fds,
                  size_t count, struct error *error)
{
    return start(path, argv, environment, fds, count, NULL, NULL, error);
}

int program_start_in(const char *directory, const char *path, char *const argv[], char *const environment[],
                     const int *fds, size_t count, struct error *error)
{
    return start(path, argv, environment, fds, count, NULL, directory, error);
}

int program_start_within(int user, const char *path, char *const argv[], char *const environment[],
                         const int *fds, size_t count, struct error *error)
{
    return start(path, argv, environment, fds, count, &user, NULL, error);
}
