/* The keeper process. It ends when its socket closes. A parent-death signal would not do, since that fires
 * when the thread that started it exits. It is waited for through a pidfd, since the host may reap or ignore
 * its children. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/kernel.h"
#include "library/internal.h"

#define STEP "start the keeper"
#define BUILD_FOLDER "/src/library"
#define END_PATIENCE (30 * SECOND)

int message_set(struct error_text *message, int negative, bool describe, const char *format, ...)
{
    char room[128];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message->text, sizeof message->text, format, arguments);
    va_end(arguments);
    size_t length = strlen(message->text);
    if (describe)
        snprintf(message->text + length, sizeof message->text - length, ": %s",
                 strerror_r(-negative, room, sizeof room));
    return negative;
}

/* From the kernel: the loader's name for this file may be relative to a folder that the host has since left.
 */
static bool find_own_folder(char folder[PATH_MAX])
{
    FILE *maps = fopen("/proc/self/maps", "re");
    char *line = NULL;
    size_t room = 0;
    bool found = false;
    while (maps && !found && getline(&line, &room, maps) > 0) {
        char *rest;
        uintptr_t here = (uintptr_t)&find_own_folder, start = strtoull(line, &rest, 16);
        const char *path = strchr(line, '/');
        found = path && start <= here && here < strtoull(rest + 1, NULL, 16);
        if (found)
            snprintf(folder, PATH_MAX, "%.*s", (int)(strrchr(path, '/') - path), path);
    }
    free(line);
    if (maps)
        fclose(maps);
    return found;
}

/* The stile that was built or installed with this library. PATH and the current folder have no say. */
static int find_program(char *path, size_t room, struct error_text *error)
{
    char folder[PATH_MAX];
    if (!find_own_folder(folder))
        return message_set(error, -ENOENT, false, STEP ": cannot find libstile in /proc/self/maps");
    size_t length = strlen(folder), suffix = strlen(BUILD_FOLDER);
    bool built = length >= suffix && strcmp(folder + length - suffix, BUILD_FOLDER) == 0;
    snprintf(path, room, "%s/%s/stile", folder, built ? "../.." : BIN_FROM_LIB);
    if (access(path, X_OK) == 0)
        return 0;
    /* The library's folder may be a link to somewhere else. */
    if (!built && access(BIN_FOLDER "/stile", X_OK) == 0) {
        snprintf(path, room, "%s", BIN_FOLDER "/stile");
        return 0;
    }
    return message_set(error, -ENOENT, false, STEP ": cannot run %s. Install stile together with libstile",
                       path);
}

/* Moves the descriptor above 2. If the host program has closed a standard stream, its writes to that number
 * must not reach the session's socket. */
static int above_streams(int fd)
{
    if (fd < 0 || fd > STDERR_FILENO)
        return fd;
    int moved = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1), saved = errno;
    close(fd);
    errno = saved;
    return moved;
}

/* Returns a positive errno, as posix_spawn does. */
static int spawn(pid_t *pid, char **argv, int socket, int errors)
{
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawn_file_actions_init(&files);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    /* A session of its own: Ctrl-C at the host's terminal is the host's to handle. */
    posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
    int code = posix_spawn_file_actions_adddup2(&files, socket, STDIN_FILENO);
    code = code ? code : posix_spawn_file_actions_adddup2(&files, socket, STDOUT_FILENO);
    code = code ? code : posix_spawn_file_actions_adddup2(&files, errors, STDERR_FILENO);
    code = code ? code : posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
    code = code ? code : posix_spawn(pid, argv[0], &files, &attributes, argv, environ);
    posix_spawn_file_actions_destroy(&files);
    posix_spawnattr_destroy(&attributes);
    return code;
}

static int launch(struct keeper *keeper, char **argv, struct error_text *error)
{
    int ends[2];
    pid_t pid = 0;
    if ((keeper->errors = above_streams(memfd_create("stile-errors", MFD_CLOEXEC))) < 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return message_set(error, -errno, true, STEP ": cannot open its streams");
    keeper->socket = above_streams(ends[0]);
    int child_end = above_streams(ends[1]);
    int code = keeper->socket < 0 || child_end < 0 ? errno : spawn(&pid, argv, child_end, keeper->errors);
    if (child_end >= 0)
        close(child_end);
    if (code)
        return message_set(error, -code, true, STEP ": cannot run %s", argv[0]);

    /* Only a keeper that failed at once can have been reaped by now, and the handshake will report that. */
    keeper->pidfd = above_streams((int)syscall(SYS_pidfd_open, pid, 0));
    if (keeper->pidfd >= 0 || errno == ESRCH)
        return 0;
    code = errno;
    shutdown(keeper->socket, SHUT_RDWR);
    (void)TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    return message_set(error, -code, true, STEP ": cannot open its pidfd");
}

int keeper_start(struct keeper *keeper, const char *const *flags, struct error_text *error)
{
    char path[2 * PATH_MAX];
    size_t count = 0;
    *keeper = (struct keeper){.socket = -1, .pidfd = -1, .errors = -1, .parent = getpid()};
    int code = find_program(path, sizeof path, error);
    if (code < 0)
        return code;
    while (flags && flags[count])
        count++;
    const char **argv = calloc(count + 3, sizeof *argv);
    if (!argv)
        return message_set(error, -ENOMEM, true, STEP);
    argv[0] = path;
    argv[1] = "mcp";
    for (size_t i = 0; i < count; i++)
        argv[i + 2] = flags[i];
    code = launch(keeper, (char **)argv, error);
    free(argv);
    return code;
}

void keeper_last_words(const struct keeper *keeper, struct error_text *message)
{
    static const char prefix[] = "stile: ";
    char words[sizeof message->text];
    ssize_t length = pread(keeper->errors, words, sizeof words - 1, 0);
    while (length > 0 && words[length - 1] == '\n')
        length--;
    words[length > 0 ? length : 0] = '\0';
    size_t skipped = strncmp(words, prefix, strlen(prefix)) == 0 ? strlen(prefix) : 0;
    message_set(message, 0, false, "%s",
                words[0] ? words + skipped : "the keeper has ended. Open a new session");
}

static void await_end(int pidfd)
{
    struct pollfd ended = {.fd = pidfd, .events = POLLIN};
    siginfo_t how;
    int64_t deadline = clock_now() + END_PATIENCE;
    /* Fails for anything but a child that nobody has reaped. */
    if (waitid(P_PIDFD, (id_t)pidfd, &how, WEXITED | WNOHANG | WNOWAIT) < 0)
        return;
    if (TEMP_FAILURE_RETRY(poll(&ended, 1, clock_poll_timeout(deadline))) == 0)
        syscall(SYS_pidfd_send_signal, pidfd, SIGKILL, NULL, 0);
    (void)TEMP_FAILURE_RETRY(waitid(P_PIDFD, (id_t)pidfd, &how, WEXITED));
}

void keeper_end(struct keeper *keeper)
{
    const int fds[] = {keeper->socket, keeper->pidfd, keeper->errors};
    if (keeper->pidfd >= 0 && keeper->parent == getpid()) {
        /* shutdown, not close: a child that the host program forked may hold a copy of the socket. */
        shutdown(keeper->socket, SHUT_RDWR);
        await_end(keeper->pidfd);
    }
    for (size_t i = 0; i < COUNT(fds); i++)
        if (fds[i] >= 0)
            close(fds[i]);
}
