#include "tools/web/relay.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/buf.h"

#define CHUNK (64 * KIB)

struct relay_flow {
    int from, to;
    struct buf pending;
    bool ended, broken;
};

static void advance(struct relay_flow *flow)
{
    if (!flow->pending.length) {
        ssize_t got = recv(flow->from, buf_reserve(&flow->pending, CHUNK), CHUNK, 0);
        flow->broken = got < 0 && errno != EAGAIN && errno != EINTR;
        flow->ended = got == 0 || flow->broken;
        if (got <= 0)
            return;
        buf_commit(&flow->pending, (size_t)got);
    }
    ssize_t sent = send(flow->to, flow->pending.data, flow->pending.length, MSG_NOSIGNAL);
    /* Bytes for a side that has closed are dropped. The flow in the other direction reports the end. */
    if (sent >= 0 || (errno != EAGAIN && errno != EINTR))
        buf_consume(&flow->pending, sent < 0 ? flow->pending.length : (size_t)sent);
}

static struct pollfd awaited(const struct relay_flow *flow)
{
    return flow->pending.length ? (struct pollfd){flow->to, POLLOUT} : (struct pollfd){flow->from, POLLIN};
}

bool web_relay(int helper, int server, int interrupt)
{
    struct relay_flow up = {helper, server}, down = {server, helper};
    while (!up.ended && !down.ended) {
        struct pollfd ready[] = {awaited(&up), awaited(&down), {interrupt, POLLIN}};
        if (TEMP_FAILURE_RETRY(poll(ready, COUNT(ready), -1)) < 0 || ready[2].revents)
            break;
        if (ready[0].revents)
            advance(&up);
        if (ready[1].revents)
            advance(&down);
    }
    buf_free(&up.pending);
    buf_free(&down.pending);
    return !down.broken;
}
