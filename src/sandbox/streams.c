#include "sandbox/streams.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <termios.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/path.h"
#include "sandbox/relay.h"

#define STEP "connect streams"
#define IMPATIENT_DRAIN (200 * MILLISECOND)
#define INPUT_COPY_MAX (16 * MIB)

enum stream_kind {
    STREAM_NULL,
    STREAM_PIPE,
    STREAM_TERMINAL,
    STREAM_OTHER,
};

struct streams {
    struct streams_request request;
    int inside[3];
    struct relay *relays[3];
    struct watch *watches[4];
    int unread; /* the reading end of the pipe that relays a file on standard input */
    int copy;   /* of that file, if the command has one instead of a pipe */

    int terminal; /* the first stream that is a terminal, or -1 */
    int master, slave;
    bool interactive, raw; /* keys are passed one by one; the caller's terminal is set for that now */
    struct termios original;
};

static enum stream_kind kind_of(int fd, struct stat *status)
{
    struct statfs system;
    if (fstat(fd, status) < 0 || S_ISDIR(status->st_mode) ||
        (S_ISCHR(status->st_mode) && status->st_rdev == makedev(1, 3)))
        return STREAM_NULL;
    if (S_ISFIFO(status->st_mode) && fstatfs(fd, &system) == 0 && system.f_type == PIPEFS_MAGIC)
        return STREAM_PIPE;
    return S_ISCHR(status->st_mode) && isatty(fd) ? STREAM_TERMINAL : STREAM_OTHER;
}

static int duplicate(int fd)
{
    return fcntl(fd, F_DUPFD_CLOEXEC, 3);
}

/* The caller's stream. A terminal or pipe is opened anew where that is allowed, so that it can be
 * non-blocking here and stay as it is for the caller. */
static int open_outside(int stream, const struct stat *status)
{
    struct fd_path path = path_of_fd(stream);
    bool reopen =
        (S_ISFIFO(status->st_mode) && stream) || (S_ISCHR(status->st_mode) && major(status->st_rdev) != 5);
    int fd =
        reopen ? open(path.text, (stream ? O_WRONLY : O_RDONLY) | O_NONBLOCK | O_NOCTTY | O_CLOEXEC) : -1;
    return fd < 0 ? duplicate(stream) : fd;
}

/* So that /dev/stdout and its like open for a command that runs as another user. */
static int give(const struct streams *streams, int fd)
{
    return streams->request.uid == geteuid() ? 0 : fchown(fd, streams->request.uid, streams->request.gid);
}

/* Takes over `near`, this side's end. */
static int add_relay(struct streams *streams, int stream, int near, const struct stat *status)
{
    int outside = near < 0 ? -1 : open_outside(stream, status);
    if (outside < 0) {
        fd_close(&near);
        return -1;
    }
    streams->relays[stream] = stream ? relay_new(near, outside) : relay_new(outside, near);
    streams->relays[stream]->pause = streams->request.pause;
    return fcntl(near, F_SETFL, O_NONBLOCK);
}

static int connect_pipe(struct streams *streams, int stream, const struct stat *status)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    streams->inside[stream] = ends[stream ? 1 : 0];
    if (add_relay(streams, stream, ends[stream ? 0 : 1], status) < 0)
        return -1;
    if (!stream && S_ISREG(status->st_mode) && (streams->unread = duplicate(ends[0])) < 0)
        return -1;
    return give(streams, streams->inside[stream]);
}

/* The most that a copy of standard input may hold, or 0 if there is to be none. A file in /proc has no size,
 * and the limit on a file's size holds for the copy too. */
static size_t room_for_copy(const struct stat *status)
{
    struct rlimit limit;
    off_t start = S_ISREG(status->st_mode) ? lseek(STDIN_FILENO, 0, SEEK_CUR) : -1;
    if (start < 0 || start >= status->st_size || (fcntl(STDIN_FILENO, F_GETFL) & O_ACCMODE) == O_WRONLY ||
        getrlimit(RLIMIT_FSIZE, &limit) < 0)
        return 0;
    size_t room = MIN(INPUT_COPY_MAX, limit.rlim_cur);
    return (size_t)(status->st_size - start) <= room ? room : 0;
}

/* Unlike a pipe, a copy lets the command seek: `head` does, to leave the rest for the next reader. */
static int connect_copy(struct streams *streams, size_t room, const struct stat *status)
{
    AUTO_BUF struct buf bytes = {0};
    int r = fd_read_all(STDIN_FILENO, room, &bytes);
    if (lseek(STDIN_FILENO, -(off_t)bytes.length, SEEK_CUR) < 0)
        return -1;
    /* It has grown, or holds more than its size says. */
    if (r == -EFBIG)
        return connect_pipe(streams, STDIN_FILENO, status);
    AUTO_CLOSE int memory = r < 0 ? -1 : memfd_create("input", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    /* Opened again for reading only: an older kernel refuses a shared map of a sealed file otherwise. */
    if (memory < 0 || fd_write_all(memory, bytes.data, bytes.length) < 0 || fd_seal(memory) < 0 ||
        (streams->copy = open(path_of_fd(memory).text, O_RDONLY | O_CLOEXEC)) < 0)
        return -1;
    return streams->inside[STDIN_FILENO] = duplicate(streams->copy);
}

enum terminal_place streams_place(const struct streams *streams)
{
    pid_t group = streams->terminal < 0 ? -1 : tcgetpgrp(streams->terminal);
    return group < 0 ? PLACE_NONE : group == getpgrp() ? PLACE_FOREGROUND : PLACE_BACKGROUND;
}

bool streams_passed_interrupt(const struct streams *streams)
{
    return streams->relays[STDIN_FILENO] && streams->relays[STDIN_FILENO]->saw_interrupt;
}

int pty_open(int root, int *inside)
{
    AUTO_CLOSE int master = fd_open(root, "dev/ptmx", O_RDWR | O_NOCTTY, 0, RESOLVE_IN_ROOT);
    if (master < 0 || ioctl(master, TIOCSPTLCK, &(int){0}) < 0 ||
        (*inside = ioctl(master, TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC)) < 0)
        return master < 0 ? master : -errno;
    return fd_take(&master);
}

static int open_pty(struct streams *streams, int stream)
{
    streams->terminal = stream;
    if ((streams->master = pty_open(streams->request.root, &streams->slave)) < 0) {
        errno = -streams->master;
        return -1;
    }
    if (tcgetattr(stream, &streams->original) < 0)
        return -1;
    /* With its output piped, as into a pager, the caller's terminal keeps editing lines and echoing them. */
    struct termios settings = streams->original;
    streams->interactive = stream == STDIN_FILENO && isatty(STDOUT_FILENO);
    if (!streams->interactive) {
        settings.c_lflag &= ~(tcflag_t)ECHO;
        settings.c_oflag &= ~(tcflag_t)OPOST;
    }
    return tcsetattr(streams->slave, TCSANOW, &settings) < 0 ? -1 : give(streams, streams->slave);
}

static int connect_terminal(struct streams *streams, int stream, const struct stat *status)
{
    if ((streams->terminal < 0 && open_pty(streams, stream) < 0) ||
        (streams->inside[stream] = duplicate(streams->slave)) < 0)
        return -1;
    if (stream == STDERR_FILENO && streams->relays[STDOUT_FILENO] && isatty(STDOUT_FILENO))
        return 0;
    if (add_relay(streams, stream, duplicate(streams->master), status) < 0)
        return -1;
    if (stream == STDIN_FILENO) {
        streams->relays[stream]->end_of_file = streams->original.c_cc[VEOF];
        streams->relays[stream]->interrupt = (char)streams->original.c_cc[VINTR];
    }
    return 0;
}

static int connect_all(struct streams *streams)
{
    struct stat status[3] = {0};
    for (int stream = 0; stream < (streams->request.outputs ? 3 : 1); stream++) {
        enum stream_kind kind = kind_of(stream, &status[stream]);
        size_t room = stream ? 0 : room_for_copy(&status[stream]);
        int r = 0;
        if (kind == STREAM_NULL || (kind == STREAM_TERMINAL && !streams->request.outputs))
            continue;
        if (kind == STREAM_TERMINAL)
            r = connect_terminal(streams, stream, &status[stream]);
        else if (room)
            r = connect_copy(streams, room, &status[stream]);
        /* Relaying input would read ahead, and take what the command leaves for the next reader. */
        else if (kind == STREAM_PIPE && (!stream || streams->request.uid == geteuid()))
            r = streams->inside[stream] = duplicate(stream);
        /* One pipe for both keeps their order. */
        else if (stream == STDERR_FILENO && status[1].st_dev == status[2].st_dev &&
                 status[1].st_ino == status[2].st_ino)
            r = streams->inside[stream] = duplicate(streams->inside[STDOUT_FILENO]);
        else
            r = connect_pipe(streams, stream, &status[stream]);
        if (r < 0)
            return -1;
    }
    return 0;
}

int streams_open(const struct streams_request *request, struct streams **streams, struct error *error)
{
    struct streams *made = xalloc(sizeof *made);
    *made = (struct streams){*request,       {-1, -1, -1}, .unread = -1, .copy = -1,
                             .terminal = -1, .master = -1, .slave = -1};
    if (connect_all(made) == 0) {
        streams_refresh(made);
        *streams = made;
        return 0;
    }
    int code = errno;
    int r = streams_close(made, false, error);
    return r < 0 ? r : error_from(error, -code, STEP, "cannot connect the command's input and output");
}

const int *streams_inside(const struct streams *streams)
{
    return streams->inside;
}

int streams_terminal(const struct streams *streams)
{
    return streams->terminal;
}

struct watch **streams_start(struct streams *streams)
{
    size_t count = 0;
    for (int stream = 0; stream < 3; stream++) {
        fd_close(&streams->inside[stream]);
        if (streams->relays[stream])
            streams->watches[count++] = &streams->relays[stream]->watch;
    }
    return streams->watches;
}

static bool same_modes(const struct termios *a, const struct termios *b)
{
    return a->c_iflag == b->c_iflag && a->c_oflag == b->c_oflag && a->c_lflag == b->c_lflag &&
           memcmp(a->c_cc, b->c_cc, sizeof a->c_cc) == 0;
}

/* The modes may have changed while another job had the terminal. A command that set none of its own gets
 * them.
 */
static void adopt_modes(struct streams *streams)
{
    struct termios now, inside;
    if (tcgetattr(STDIN_FILENO, &now) < 0 || same_modes(&now, &streams->original))
        return;
    if (tcgetattr(streams->slave, &inside) == 0 && same_modes(&inside, &streams->original))
        tcsetattr(streams->slave, TCSANOW, &now);
    streams->original = now;
}

static void make_raw(struct streams *streams)
{
    /* A question has the terminal, and sets it back when it is answered. */
    bool asking = pthread_mutex_trylock(streams->request.pause) != 0;
    if (asking && streams->raw)
        return;
    if (!asking && !streams->raw)
        adopt_modes(streams);
    struct termios raw = streams->original;
    cfmakeraw(&raw);
    streams->raw = tcsetattr(STDIN_FILENO, TCSADRAIN, &raw) == 0;
    if (!asking)
        pthread_mutex_unlock(streams->request.pause);
}

static void restore_modes(struct streams *streams)
{
    if (streams->raw && streams_place(streams) != PLACE_BACKGROUND)
        tcsetattr(STDIN_FILENO, TCSADRAIN, &streams->original);
    streams->raw = false;
}

void streams_refresh(struct streams *streams)
{
    struct winsize size;
    if (streams->terminal >= 0 && ioctl(streams->terminal, TIOCGWINSZ, &size) == 0)
        ioctl(streams->master, TIOCSWINSZ, &size);
    if (streams->terminal != STDIN_FILENO)
        return;
    /* In the background, reading the terminal or setting it would stop this process, and its timeout with it.
     */
    struct relay *input = streams->relays[STDIN_FILENO];
    bool foreground = streams_place(streams) != PLACE_BACKGROUND;
    if (!input->length)
        input->watch.fd = foreground ? input->from : -1;
    if (foreground && streams->interactive)
        make_raw(streams);
}

void streams_suspend(struct streams *streams)
{
    if (pthread_mutex_trylock(streams->request.pause) != 0)
        return;
    for (int stream = STDOUT_FILENO; stream < 3; stream++)
        if (streams->relays[stream])
            relay_catch_up(streams->relays[stream], clock_now() + IMPATIENT_DRAIN);
    restore_modes(streams);
    pthread_mutex_unlock(streams->request.pause);
}

/* Leaves a file on standard input positioned after what the command really read. */
static void return_unread(struct streams *streams)
{
    int queued = 0;
    if (streams->unread >= 0 && ioctl(streams->unread, FIONREAD, &queued) == 0)
        lseek(STDIN_FILENO, -(off_t)((size_t)queued + streams->relays[STDIN_FILENO]->length), SEEK_CUR);
    fd_close(&streams->unread);
    off_t position = streams->copy < 0 ? 0 : lseek(streams->copy, 0, SEEK_CUR);
    off_t end = position > 0 ? lseek(streams->copy, 0, SEEK_END) : 0;
    if (end > 0)
        lseek(STDIN_FILENO, MIN(position, end), SEEK_CUR);
    fd_close(&streams->copy);
}

int streams_close(struct streams *streams, bool patient, struct error *error)
{
    int failure = 0;
    return_unread(streams);
    /* With no slave left, reading the master gives all that was written, and then fails. */
    fd_close(&streams->slave);
    for (int stream = 0; stream < 3; stream++)
        fd_close(&streams->inside[stream]);
    pthread_mutex_lock(streams->request.pause);
    for (int stream = 0; stream < 3; stream++) {
        struct relay *relay = streams->relays[stream];
        if (relay && stream) {
            relay_drain(relay, patient ? 0 : clock_now() + IMPATIENT_DRAIN);
            if (relay->failure && relay->failure != EPIPE && relay->failure != ECONNRESET)
                failure = relay->failure;
        }
        relay_free(relay);
    }
    restore_modes(streams);
    pthread_mutex_unlock(streams->request.pause);
    fd_close(&streams->master);
    free(streams);
    return failure ? error_from(error, -failure, "relay output", "some of the command's output was lost") : 0;
}
