/* Bytes are spliced through a pipe, and so never copied. A flow keeps its pipe only while a slow receiver
 * leaves bytes in it. With no pipe to spare, or while an inspector must see the bytes, the flow peeks at
 * them, sends what fits and only then takes that much from the sender. Either way the backlog stays in the
 * sender's socket, where TCP slows the sender down, and the gate's memory does not depend on the
 * traffic. */
#include "net/gate/confined/flow.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"

#define PIPE_SIZE (256 * KIB)
#define SPLICE_MAX (1 * MIB)
#define WINDOW_SIZE (128 * KIB)
#define STEPS_PER_TURN 8

static struct pipe *borrow_pipe(struct flow_pool *pool)
{
    for (struct pipe *pipe = pool->pipes; pipe < pool->pipes + FLOW_PIPES; pipe++) {
        if (pipe->lent)
            continue;
        if (!pipe->open && pipe2(pipe->ends, O_CLOEXEC | O_NONBLOCK) < 0)
            return NULL;
        if (!pipe->open)
            fcntl(pipe->ends[0], F_SETPIPE_SZ, PIPE_SIZE); /* if refused, it is only slower */
        pipe->open = pipe->lent = true;
        return pipe;
    }
    return NULL;
}

static void close_pipe(struct pipe *pipe)
{
    if (pipe->open) {
        fd_close(&pipe->ends[0]);
        fd_close(&pipe->ends[1]);
    }
    pipe->open = false;
}

void flow_free(struct flow *flow)
{
    if (!flow->pipe)
        return;
    if (flow->piped)
        close_pipe(flow->pipe);
    flow->pipe->lent = false;
    flow->pipe = NULL;
    flow->piped = 0;
}

static enum flow_state after_empty_read(const struct flow *flow, ssize_t got)
{
    if (got < 0)
        return errno == EAGAIN ? FLOW_WAITING : FLOW_RESET;
    if (flow->reverse->met_reset)
        return FLOW_RESET;
    if (flow->inspector && inspector_end(flow->inspector) == INSPECTION_REFUSED)
        return FLOW_REFUSED;
    shutdown(flow->to, SHUT_WR);
    return FLOW_ENDED;
}

static enum flow_state after_failed_write(struct flow *flow)
{
    flow->met_reset = errno == ECONNRESET;
    return errno == EAGAIN ? FLOW_WAITING : FLOW_ENDED;
}

static enum flow_state step_by_copy(struct flow *flow, struct flow_pool *pool)
{
    if (!pool->window)
        pool->window = xalloc(WINDOW_SIZE);
    ssize_t got = recv(flow->from, pool->window, flow->inspected ? flow->inspected : WINDOW_SIZE, MSG_PEEK);
    if (got <= 0)
        return after_empty_read(flow, got);
    if (flow->inspector && !flow->inspected) {
        enum inspection verdict = inspector_read(flow->inspector, pool->window, (size_t)got);
        if (verdict == INSPECTION_REFUSED)
            return FLOW_REFUSED;
        if (verdict == INSPECTION_FINISHED)
            flow->inspector = NULL;
        else
            flow->inspected = (size_t)got;
    }
    ssize_t sent = send(flow->to, pool->window, (size_t)got, MSG_NOSIGNAL);
    if (sent < 0)
        return after_failed_write(flow);
    if (flow->inspected)
        flow->inspected -= (size_t)sent;
    return recv(flow->from, pool->window, (size_t)sent, MSG_TRUNC) == sent ? FLOW_YIELDED : FLOW_RESET;
}

static enum flow_state step_by_splice(struct flow *flow, struct flow_pool *pool)
{
    if (!flow->piped) {
        ssize_t got = splice(flow->from, NULL, flow->pipe->ends[1], NULL, SPLICE_MAX, SPLICE_F_NONBLOCK);
        /* splice stops for good at an urgent byte, and takes it for the end. recv steps over it. */
        if (got <= 0 && sockatmark(flow->from) == 1)
            return step_by_copy(flow, pool);
        if (got <= 0)
            return after_empty_read(flow, got);
        flow->piped = (size_t)got;
    }
    ssize_t sent = splice(flow->pipe->ends[0], NULL, flow->to, NULL, flow->piped, SPLICE_F_NONBLOCK);
    if (sent < 0)
        return after_failed_write(flow);
    flow->piped -= (size_t)sent;
    return FLOW_YIELDED;
}

void flow_pump(struct flow *flow, struct flow_pool *pool)
{
    if (flow->state != FLOW_WAITING && flow->state != FLOW_YIELDED)
        return;
    flow->state = FLOW_YIELDED;
    for (int step = 0; step < STEPS_PER_TURN && flow->state == FLOW_YIELDED; step++) {
        if (!flow->pipe && !flow->inspector)
            flow->pipe = borrow_pipe(pool);
        flow->state = flow->pipe ? step_by_splice(flow, pool) : step_by_copy(flow, pool);
    }
    if (!flow->piped || flow->state == FLOW_ENDED)
        flow_free(flow);
}

bool flow_has_backlog(const struct flow *flow)
{
    int unread = 0;
    return flow->state != FLOW_ENDED &&
           (flow->piped || (ioctl(flow->from, FIONREAD, &unread) == 0 && unread));
}
