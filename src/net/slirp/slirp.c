#include "net/slirp/slirp.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/process.h"
#include "base/text.h"

#define START_TIME (20 * SECOND)
#define OUTPUT_MAX (16 * KIB)
#define QUOTED_MAX 400
#define AS_TEXT(number) #number
#define VALUE_AS_TEXT(macro) AS_TEXT(macro)

static const char step[] = "start slirp4netns";

/* The helper's descriptors. It is given no process id: that could have passed to another process by the time
 * the helper uses it, and the process could have changed its user namespace. */
enum {
    READY_FD = 3,
    EXIT_FD,
    NET_FD,
    USER_FD,
    FD_COUNT
};

static const char *const flags[] = {
    "--ready-fd=3",
    "--exit-fd=4",
    "--netns-type=path",
    "--userns-path=/proc/self/fd/6",
    "--disable-host-loopback",
    "--enable-sandbox",
    "--enable-seccomp",
    ("--cidr=" SLIRP_NETWORK),
    ("--mtu=" VALUE_AS_TEXT(SLIRP_MTU)),
};
static const char *const operands[] = {"/proc/self/fd/5", SLIRP_TAP};

bool slirp_stop(struct slirp *slirp, siginfo_t *how)
{
    fd_close(&slirp->exit_fd);
    return pidfd_kill(&slirp->pidfd, how);
}

/* Stops the helper after a failure that is already in `error`. */
static int give_up(struct slirp *slirp, struct error *error)
{
    if (slirp_stop(slirp, NULL))
        return error_negative(error->code);
    return error_set(error, EOWNERDEAD, step, "%s, and its death could not be confirmed", error->cause);
}

/* Appends what the pipe holds now. False at its end, or once there is too much. */
static bool take_output(int fd, struct buf *output)
{
    ssize_t got = read(fd, buf_reserve(output, OUTPUT_MAX), OUTPUT_MAX);
    buf_commit(output, got > 0 ? (size_t)got : 0);
    return got > 0 && output->length < OUTPUT_MAX;
}

static int read_help(const char *path, struct buf *help, struct error *error)
{
    char *const argv[] = {"slirp4netns", "--help", NULL}, *const environment[] = {NULL};
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_system(error, step, "cannot make a pipe");
    AUTO_CLOSE int reader = ends[0];
    struct slirp probe = {program_start(path, argv, environment, (int[]){-1, ends[1], ends[1]}, 3, error),
                          -1};
    fd_close(&ends[1]);
    if (probe.pidfd < 0)
        return probe.pidfd;
    struct pollfd readable = {.fd = reader, .events = POLLIN};
    int64_t deadline = clock_now() + START_TIME;
    while (TEMP_FAILURE_RETRY(poll(&readable, 1, clock_poll_timeout(deadline))) > 0 &&
           take_output(reader, help))
        continue;
    if (slirp_stop(&probe, NULL))
        return 0;
    return error_set(error, EOWNERDEAD, step, "the death of `%s --help` could not be confirmed", path);
}

int slirp_find(const struct strv *writable, char **path, struct error *error)
{
    AUTO_FREE char *found = program_find("slirp4netns", writable);
    AUTO_BUF struct buf help = {0};
    if (!found) {
        (void)error_set(error, ENOENT, step, "the open network needs slirp4netns, which is not installed");
        return error_remedy(error, "Install the slirp4netns package, or use --allow-host");
    }
    int result = read_help(found, &help, error);
    if (result < 0)
        return result;
    for (size_t i = 0; i < COUNT(flags); i++) {
        AUTO_FREE char *name = xstrndup(flags[i], strcspn(flags[i], "="));
        if (strstr(buf_text(&help), name))
            continue;
        (void)error_set(error, ENOTSUP, step, "%s has no %s", found, name);
        return error_remedy(error, "Install slirp4netns 1.0 or later, or use --allow-host");
    }
    *path = TAKE(found);
    return 0;
}

static int await_ready(struct slirp *slirp, int ready, int messages, struct error *error)
{
    struct pollfd fds[] = {{.fd = ready, .events = POLLIN}, {.fd = slirp->pidfd, .events = POLLIN}};
    int64_t deadline = clock_now() + START_TIME;
    char byte;
    int count = TEMP_FAILURE_RETRY(poll(fds, COUNT(fds), clock_poll_timeout(deadline)));
    if (count <= 0)
        return error_set(error, ETIMEDOUT, step, "it was not ready within %lld s", START_TIME / SECOND);
    bool is_ready = !fds[1].revents && read(ready, &byte, 1) == 1;
    char text[OUTPUT_MAX + 1] = "";
    const char *said = pread(messages, text, OUTPUT_MAX, 0) > 0 ? text : "";
    slirp->without_names = strstr(said, "DNS will not work");
    if (is_ready)
        return 0;
    text[QUOTED_MAX] = 0;
    AUTO_FREE char *shown = text_visible(said);
    return error_set(error, EIO, step, "it ended before it was ready%s%s", shown[0] ? ": " : "", shown);
}

static int launch(const char *path, const int fds[FD_COUNT], struct error *error)
{
    char *const environment[] = {NULL};
    AUTO_STRV struct strv argv = {0};
    strv_add(&argv, "slirp4netns");
    for (size_t i = 0; i < COUNT(flags); i++)
        strv_add(&argv, flags[i]);
    for (size_t i = 0; i < COUNT(operands); i++)
        strv_add(&argv, operands[i]);
    /* Given namespaces by path, the helper makes its own sandbox in the user namespace where it was started.
     * In the host's, that fails for an ordinary user; for root it unmounts the host's shared mounts, which on
     * a systemd machine are all of them. */
    return program_start_within(fds[USER_FD], path, argv.items, environment, fds, FD_COUNT, error);
}

/* A file in memory that cannot grow. Unlike a pipe that nobody reads, it never stops or kills its writer. */
static int make_message_file(void)
{
    AUTO_CLOSE int fd = memfd_create("slirp4netns", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    return fd < 0 || ftruncate(fd, OUTPUT_MAX) < 0 || fcntl(fd, F_ADD_SEALS, F_SEAL_GROW) < 0 ? -1
                                                                                              : fd_take(&fd);
}

int slirp_start(const char *path, const struct namespace *namespace, struct slirp *slirp, struct error *error)
{
    int ready[2] = {-1, -1}, ending[2] = {-1, -1}, result;
    AUTO_CLOSE int messages = make_message_file();
    if (messages < 0 || pipe2(ready, O_CLOEXEC) < 0 || pipe2(ending, O_CLOEXEC) < 0) {
        result = error_system(error, step, "cannot make its descriptors");
    } else {
        const int fds[FD_COUNT] = {-1,
                                   -1,
                                   messages,
                                   [READY_FD] = ready[1],
                                   [EXIT_FD] = ending[0],
                                   [NET_FD] = namespace->net,
                                   [USER_FD] = namespace->user};
        result = launch(path, fds, error);
    }
    *slirp = (struct slirp){result < 0 ? -1 : result, ending[1]};
    fd_close(&ready[1]);
    fd_close(&ending[0]);
    if (result >= 0)
        result = await_ready(slirp, ready[0], messages, error);
    fd_close(&ready[0]);
    return result < 0 ? give_up(slirp, error) : 0;
}
