#include "sandbox/relay.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"

#define PAUSE_NAP_MS 10
/* No page is smaller. */
#define PEEKED_MAX 4096

static void end(struct relay *relay)
{
    fd_close(&relay->from);
    fd_close(&relay->to);
}

/* The caller's socket cannot be made non-blocking without changing it for the caller too. */
static ssize_t put(int fd, const char *bytes, size_t length)
{
    ssize_t sent = send(fd, bytes, length, MSG_DONTWAIT | MSG_NOSIGNAL);
    return sent < 0 && errno == ENOTSOCK ? write(fd, bytes, length) : sent;
}

/* Copies what comes next, and leaves it there. */
static ssize_t look_ahead(const struct relay *relay, char *into, size_t length)
{
    ssize_t got = recv(relay->from, into, length, MSG_PEEK | MSG_DONTWAIT);
    if (got >= 0 || errno != ENOTSOCK)
        return got;
    got = tee(relay->from, relay->spare[1], length, SPLICE_F_NONBLOCK);
    return got > 0 ? read(relay->spare[0], into, (size_t)got) : got;
}

/* Another reader may have taken them, so it must neither wait, nor take what came after. */
static void discard(const struct relay *relay, size_t length)
{
    char bytes[PEEKED_MAX];
    if (!length || look_ahead(relay, bytes, length) != (ssize_t)length ||
        memcmp(bytes, relay->bytes, length) != 0 || recv(relay->from, bytes, length, MSG_DONTWAIT) >= 0 ||
        errno != ENOTSOCK)
        return;
    if (splice(relay->from, NULL, relay->spare[1], NULL, length, SPLICE_F_NONBLOCK) > 0)
        (void)!read(relay->spare[0], bytes, length);
}

/* The pipe has room for one piece, so it is writable only once that has been read. */
static void peek(struct relay *relay)
{
    discard(relay, relay->peeked);
    relay->peek_room -= MIN(relay->peeked, relay->peek_room);
    relay->peeked = 0;
    if (!relay->peek_room) {
        fcntl(relay->to, F_SETPIPE_SZ, 64 * KIB);
        return;
    }
    ssize_t got = look_ahead(relay, relay->bytes, PEEKED_MAX);
    if (got > 0)
        got = write(relay->to, relay->bytes, (size_t)got);
    if (got > 0)
        relay->peeked = (size_t)got;
    else if (got == 0 || (errno != EAGAIN && errno != EINTR))
        end(relay);
}

int relay_start_peeking(struct relay *relay, size_t room)
{
    if (pipe2(relay->spare, O_CLOEXEC | O_NONBLOCK) < 0)
        return -errno;
    relay->peek_room = fcntl(relay->to, F_SETPIPE_SZ, 1) > 0 ? room : 0;
    return 0;
}

void relay_end_peeking(struct relay *relay, size_t unread)
{
    discard(relay, relay->peeked - MIN(unread, relay->peeked));
    relay->peeked = 0;
}

/* Returns whether anything moved. */
static bool advance(struct relay *relay)
{
    bool moved = false;
    if (!relay->length) {
        ssize_t got = read(relay->from, relay->bytes, sizeof relay->bytes - RELAY_SLACK);
        if (got > 0 && relay->filter) {
            got = (ssize_t)relay->filter(relay->context, relay->bytes, (size_t)got);
            if (got == 0)
                return true;
        }
        if (got == 0 && relay->end_of_file >= 0 && isatty(relay->from))
            relay->bytes[got++] = (char)relay->end_of_file;
        if (got <= 0) {
            if (got == 0 || (errno != EAGAIN && errno != EINTR))
                end(relay);
            return false;
        }
        relay->start = 0;
        relay->length = (size_t)got;
        relay->saw_interrupt = relay->interrupt && memchr(relay->bytes, relay->interrupt, relay->length);
        moved = true;
    }
    ssize_t written = put(relay->to, relay->bytes + relay->start, relay->length);
    if (written < 0 && errno != EAGAIN && errno != EINTR) {
        /* Closing the other end gives the writer the broken pipe that it would have met itself. */
        relay->failure = errno;
        end(relay);
    } else if (written > 0) {
        relay->start += (size_t)written;
        relay->length -= (size_t)written;
    }
    return moved || written > 0;
}

static void aim_watch(struct relay *relay)
{
    bool waits = relay->length || relay->peeked;
    relay->watch.fd = waits ? relay->to : relay->from;
    relay->watch.events = waits ? POLLOUT : POLLIN;
}

static bool ready(struct watch *watch, short events)
{
    (void)events;
    struct relay *relay = watch->context;
    /* It was switched off since the poll. */
    if (watch->fd < 0)
        return true;
    if (relay->pause && pthread_mutex_trylock(relay->pause) != 0) {
        poll(NULL, 0, PAUSE_NAP_MS);
        return true;
    }
    if (relay->peek_room)
        peek(relay);
    else
        advance(relay);
    if (relay->pause)
        pthread_mutex_unlock(relay->pause);
    aim_watch(relay);
    return true;
}

struct relay *relay_new(int from, int to)
{
    struct relay *relay = xresize(NULL, 1, sizeof *relay);
    relay->watch = (struct watch){from, POLLIN, ready, relay};
    relay->from = from;
    relay->to = to;
    relay->end_of_file = relay->spare[0] = relay->spare[1] = -1;
    relay->interrupt = 0;
    relay->saw_interrupt = false;
    relay->pause = NULL;
    relay->filter = NULL;
    relay->failure = 0;
    relay->start = relay->length = relay->peeked = relay->peek_room = 0;
    return relay;
}

/* Returns whether there may be more to copy. */
static bool advance_or_wait(struct relay *relay, int64_t deadline)
{
    if (relay->from < 0)
        return false;
    struct pollfd room = {.fd = relay->to, .events = POLLOUT};
    return advance(relay) || (relay->length && relay->to >= 0 &&
                              TEMP_FAILURE_RETRY(poll(&room, 1, clock_poll_timeout(deadline))) > 0);
}

void relay_drain(struct relay *relay, int64_t deadline)
{
    while (advance_or_wait(relay, deadline))
        continue;
}

void relay_catch_up(struct relay *relay, int64_t deadline)
{
    while (advance_or_wait(relay, deadline) && clock_now() < deadline)
        continue;
    aim_watch(relay);
}

void relay_free(struct relay *relay)
{
    if (!relay)
        return;
    end(relay);
    fd_close(&relay->spare[0]);
    fd_close(&relay->spare[1]);
    free(relay);
}
