#include "sandbox/streams.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/path.h"
#include "sandbox/relay.h"

#define STEP "connect streams"
#define IMPATIENT_DRAIN (200 * MILLISECOND)
#define INPUT_COPY_MAX (16 * MIB)
/* A command can open /dev/tty, so a terminal has a relay each way even where no stream needs one. */
#define SPARE_RELAY 3
#define NO_KEYS                                                                                          \
    "\nstile: note: The command wants to read the terminal, which is not its input, so it gets none of " \
    "what you type. --keys would let it.\n"

enum stream_kind {
    STREAM_NULL,
    STREAM_PIPE,
    STREAM_TERMINAL,
    STREAM_OTHER,
};

struct streams {
    struct streams_request request;
    int inside[3];
    struct relay *relays[STREAMS_WATCHES_MAX];
    struct watch *watches[STREAMS_WATCHES_MAX + 1];
    int unread; /* the reading end of the pipe that relays standard input */
    int copy;   /* of standard input, if the command has a file instead of a pipe */
    struct tty tty;
    struct relay *keys, *screen; /* those of `relays` that serve it */
    bool told;                   /* of NO_KEYS */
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
static int open_outside(int stream, bool writes, const struct stat *status)
{
    struct fd_path path = path_of_fd(stream);
    bool reopen =
        (S_ISFIFO(status->st_mode) && writes) || (S_ISCHR(status->st_mode) && major(status->st_rdev) != 5);
    int fd =
        reopen ? open(path.text, (writes ? O_WRONLY : O_RDONLY) | O_NONBLOCK | O_NOCTTY | O_CLOEXEC) : -1;
    return fd < 0 ? duplicate(stream) : fd;
}

/* So that /dev/stdout and its like open for a command that runs as another user. */
static int give(const struct streams *streams, int fd)
{
    return streams->request.uid == geteuid() ? 0 : fchown(fd, streams->request.uid, streams->request.gid);
}

/* Takes over `near`, this side's end. Returns NULL on failure. */
static struct relay *open_relay(const struct streams *streams, int stream, bool writes, int near,
                                const struct stat *status)
{
    int outside =
        near < 0 || fcntl(near, F_SETFL, O_NONBLOCK) < 0 ? -1 : open_outside(stream, writes, status);
    if (outside < 0) {
        fd_close(&near);
        return NULL;
    }
    struct relay *relay = writes ? relay_new(near, outside) : relay_new(outside, near);
    relay->pause = streams->request.pause;
    return relay;
}

static bool can_peek(const struct stat *input)
{
    int type = 0;
    return S_ISFIFO(input->st_mode) ||
           (getsockopt(STDIN_FILENO, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type}) == 0 &&
            type == SOCK_STREAM);
}

static int connect_pipe(struct streams *streams, int stream, const struct stat *status)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -1;
    streams->inside[stream] = ends[stream ? 1 : 0];
    if (!(streams->relays[stream] = open_relay(streams, stream, stream, ends[stream ? 0 : 1], status)))
        return -1;
    if (!stream && can_peek(status) && relay_start_peeking(streams->relays[stream], INPUT_COPY_MAX) < 0)
        return -1;
    if (!stream && (S_ISREG(status->st_mode) || can_peek(status)) &&
        (streams->unread = duplicate(ends[0])) < 0)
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

const struct tty *streams_tty(const struct streams *streams)
{
    return &streams->tty;
}

bool streams_passed_interrupt(const struct streams *streams)
{
    return streams->keys && streams->keys->saw_interrupt;
}

static void follow_terminal(struct streams *streams, bool in_question)
{
    struct tty *tty = &streams->tty;
    tty_follow(tty, in_question);
    /* It cannot wait for the result, since the command waits too. Standard error may be a pipe that the
     * command has filled. */
    if (tty->wants_keys && !tty->may_read && !streams->told)
        streams->told = write(streams->screen->to, NO_KEYS, strlen(NO_KEYS)) > 0;
    /* In the background, reading the terminal would stop this process. */
    bool reads = ((tty->stream == STDIN_FILENO && !tty->is_taken) || (tty->may_read && tty->wants_keys)) &&
                 tty_place(tty) != PLACE_BACKGROUND;
    if (!streams->keys->length)
        streams->keys->watch.fd = reads ? streams->keys->from : -1;
}

static size_t filter_output(void *context, char *bytes, size_t length)
{
    struct streams *streams = context;
    /* So that the echo is off by the time that a prompt for a password is seen. */
    follow_terminal(streams, false);
    return echo_drop(&streams->tty.echo, bytes, length);
}

static size_t filter_input(void *context, char *bytes, size_t length)
{
    struct streams *streams = context;
    tty_expect_echo(&streams->tty, bytes, length);
    return length;
}

static int connect_terminal(struct streams *streams, int stream, const struct stat *status)
{
    struct tty *tty = &streams->tty;
    struct relay **way = stream ? &streams->screen : &streams->keys;
    if ((tty->stream < 0 && (tty_open(tty, streams->request.root, stream, streams->request.keys) < 0 ||
                             give(streams, tty->slave) < 0)) ||
        (streams->inside[stream] = duplicate(tty->slave)) < 0)
        return -1;
    if (!*way)
        *way = streams->relays[stream] = open_relay(streams, stream, stream, duplicate(tty->master), status);
    return *way ? 0 : -1;
}

static int complete_terminal(struct streams *streams, const struct stat *status)
{
    const struct tty *tty = &streams->tty;
    struct relay **way = streams->keys ? &streams->screen : &streams->keys;
    if (!*way && !(*way = streams->relays[SPARE_RELAY] =
                       open_relay(streams, tty->stream, streams->keys, duplicate(tty->master), status)))
        return -1;
    streams->keys->end_of_file = tty->original.c_cc[VEOF];
    streams->keys->interrupt = (char)tty->original.c_cc[VINTR];
    if (!tty->is_shared)
        return 0;
    streams->keys->context = streams->screen->context = streams;
    streams->keys->filter = filter_input;
    streams->screen->filter = filter_output;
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
    return streams->tty.stream < 0 ? 0 : complete_terminal(streams, &status[streams->tty.stream]);
}

int streams_open(const struct streams_request *request, struct streams **streams, struct error *error)
{
    struct streams *made = xalloc(sizeof *made);
    *made = (struct streams){*request, {-1, -1, -1}, .unread = -1, .copy = -1, .tty = TTY_NONE};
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
    return streams->tty.stream;
}

struct watch **streams_start(struct streams *streams)
{
    size_t count = 0;
    for (int stream = 0; stream < 3; stream++)
        fd_close(&streams->inside[stream]);
    for (size_t i = 0; i < COUNT(streams->relays); i++)
        if (streams->relays[i])
            streams->watches[count++] = &streams->relays[i]->watch;
    return streams->watches;
}

void streams_refresh(struct streams *streams)
{
    tty_pass_size(&streams->tty);
    if (!streams->keys)
        return;
    bool in_question = pthread_mutex_trylock(streams->request.pause) != 0;
    follow_terminal(streams, in_question);
    if (!in_question)
        pthread_mutex_unlock(streams->request.pause);
}

static bool is_output(const struct streams *streams, const struct relay *relay)
{
    return relay && relay != streams->relays[STDIN_FILENO] && relay != streams->keys;
}

void streams_suspend(struct streams *streams)
{
    if (pthread_mutex_trylock(streams->request.pause) != 0)
        return;
    for (size_t i = 0; i < COUNT(streams->relays); i++)
        if (is_output(streams, streams->relays[i]))
            relay_catch_up(streams->relays[i], clock_now() + IMPATIENT_DRAIN);
    tty_restore(&streams->tty);
    pthread_mutex_unlock(streams->request.pause);
}

/* Leaves standard input positioned after what the command really read. */
static void return_unread(struct streams *streams)
{
    int queued = 0;
    if (streams->unread >= 0 && ioctl(streams->unread, FIONREAD, &queued) == 0) {
        relay_end_peeking(streams->relays[STDIN_FILENO], (size_t)queued);
        lseek(STDIN_FILENO, -(off_t)((size_t)queued + streams->relays[STDIN_FILENO]->length), SEEK_CUR);
    }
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
    tty_close_slave(&streams->tty);
    for (int stream = 0; stream < 3; stream++)
        fd_close(&streams->inside[stream]);
    pthread_mutex_lock(streams->request.pause);
    for (size_t i = 0; i < COUNT(streams->relays); i++) {
        struct relay *relay = streams->relays[i];
        if (!is_output(streams, relay))
            continue;
        relay_drain(relay, patient ? 0 : clock_now() + IMPATIENT_DRAIN);
        /* The caller may have given a terminal for reading alone. */
        if (relay->failure && relay->failure != EPIPE && relay->failure != ECONNRESET && i != SPARE_RELAY)
            failure = relay->failure;
    }
    tty_close(&streams->tty);
    pthread_mutex_unlock(streams->request.pause);
    for (size_t i = 0; i < COUNT(streams->relays); i++)
        relay_free(streams->relays[i]);
    free(streams);
    return failure ? error_from(error, -failure, "relay output", "some of the command's output was lost") : 0;
}
