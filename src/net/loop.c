#include "net/loop.h"

#include "base/clock.h"
#include "base/fd.h"

int loop_open(struct loop *loop, struct error *error)
{
    loop->fd = epoll_create1(EPOLL_CLOEXEC);
    return loop->fd < 0 ? error_system(error, "attach network", "cannot make an epoll set") : 0;
}

int loop_add(struct loop *loop, struct source *source, uint32_t events, struct error *error)
{
    struct epoll_event event = {.events = events, .data.ptr = source};
    if (source->fd < 0 || epoll_ctl(loop->fd, EPOLL_CTL_ADD, source->fd, &event) < 0)
        return error_system(error, "attach network", "cannot watch a descriptor");
    return 0;
}

void loop_rearm(struct loop *loop, struct source *source, uint32_t events)
{
    struct epoll_event event = {.events = events, .data.ptr = source};
    epoll_ctl(loop->fd, EPOLL_CTL_MOD, source->fd, &event);
}

void loop_remove(struct loop *loop, struct source *source)
{
    /* Closing would not do: a child that another thread has just forked holds a copy. */
    if (source->fd >= 0)
        epoll_ctl(loop->fd, EPOLL_CTL_DEL, source->fd, NULL);
    for (int i = 0; i < loop->batch_count; i++)
        if (loop->batch[i].data.ptr == source)
            loop->batch[i].data.ptr = NULL;
}

void loop_discard(struct loop *loop, struct source *source)
{
    loop_remove(loop, source);
    fd_close(&source->fd);
}

void loop_turn(struct loop *loop, int64_t deadline)
{
    loop->batch_count = epoll_wait(loop->fd, loop->batch, LOOP_BATCH, clock_poll_timeout(deadline));
    for (int i = 0; i < loop->batch_count; i++) {
        const struct source *source = loop->batch[i].data.ptr;
        if (source)
            source->ready(source->owner, loop->batch[i].events);
    }
    loop->batch_count = 0;
}
