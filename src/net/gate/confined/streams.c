#include "net/gate/confined/streams.h"

#include <sys/queue.h>

#include "base/alloc.h"
#include "net/gate/confined/flow.h"
#include "net/gate/confined/tell.h"

#define FLOW_EVENTS (EPOLLIN | EPOLLOUT | EPOLLET)

struct stream {
    LIST_ENTRY(stream) link;
    struct gate_streams *streams;
    uint32_t number;
    bool client_is_outside;
    struct source client, server;
    struct flow to_server, to_client;
    struct inspector inspector;
};

struct gate_streams {
    struct loop *loop;
    LIST_HEAD(, stream) all;
    struct flow_pool pool;
};

/* The sockets arrive set to reset when they are closed, so that no end takes a stream that was cut short for
 * a complete one, even if the gate is killed. Only a clean end takes that setting off. */
static void end_stream(struct stream *stream, bool reset)
{
    static const struct linger deliver_rest = {0};
    const struct inspector *inspector = &stream->inspector;
    tell_supervisor(
        &(struct gate_request){REQUEST_ENDED, stream->number, inspector->refusal, inspector->other});
    if (!reset) {
        setsockopt(stream->client.fd, SOL_SOCKET, SO_LINGER, &deliver_rest, sizeof deliver_rest);
        setsockopt(stream->server.fd, SOL_SOCKET, SO_LINGER, &deliver_rest, sizeof deliver_rest);
    }
    loop_discard(stream->streams->loop, &stream->client);
    loop_discard(stream->streams->loop, &stream->server);
    flow_free(&stream->to_server);
    flow_free(&stream->to_client);
    inspector_free(&stream->inspector);
    LIST_REMOVE(stream, link);
    free(stream);
}

static void pump(struct stream *stream, const struct flow *from_ready, uint32_t events)
{
    struct gate_streams *streams = stream->streams;
    flow_pump(&stream->to_server, &streams->pool);
    flow_pump(&stream->to_client, &streams->pool);
    enum flow_state up = stream->to_server.state, down = stream->to_client.state;
    if (up == FLOW_REFUSED || up == FLOW_RESET || down == FLOW_RESET)
        end_stream(stream, true);
    else if ((up == FLOW_ENDED && down == FLOW_ENDED) ||
             (events & EPOLLERR && from_ready->state == FLOW_ENDED))
        end_stream(stream, false);
    else if (up == FLOW_YIELDED || down == FLOW_YIELDED) {
        loop_rearm(streams->loop, &stream->client, FLOW_EVENTS);
        loop_rearm(streams->loop, &stream->server, FLOW_EVENTS);
    }
}

static void client_ready(void *owner, uint32_t events)
{
    struct stream *stream = owner;
    pump(stream, &stream->to_server, events);
}

static void server_ready(void *owner, uint32_t events)
{
    struct stream *stream = owner;
    pump(stream, &stream->to_client, events);
}

struct gate_streams *streams_open(struct loop *loop)
{
    struct gate_streams *streams = xalloc(sizeof *streams);
    streams->loop = loop;
    return streams;
}

void streams_carry(struct gate_streams *streams, const struct gate_command *command, int client, int server)
{
    struct stream *stream = xalloc(sizeof *stream);
    struct error ignored;
    *stream = (struct stream){
        .streams = streams,
        .number = command->number,
        .client_is_outside = command->client_is_outside,
        .client = {client, client_ready, stream},
        .server = {server, server_ready, stream},
        .to_server = {client, server, &stream->to_client, command->name.text[0] ? &stream->inspector : NULL},
        .to_client = {server, client, &stream->to_server},
        .inspector = {.name = command->name, .port = command->port},
    };
    LIST_INSERT_HEAD(&streams->all, stream, link);
    if (loop_add(streams->loop, &stream->client, FLOW_EVENTS, &ignored) < 0 ||
        loop_add(streams->loop, &stream->server, FLOW_EVENTS, &ignored) < 0)
        end_stream(stream, true);
}

bool streams_have_backlog(const struct gate_streams *streams)
{
    for (const struct stream *one = LIST_FIRST(&streams->all); one; one = LIST_NEXT(one, link))
        if (flow_has_backlog(one->client_is_outside ? &one->to_client : &one->to_server))
            return true;
    return false;
}

void streams_end_all(struct gate_streams *streams)
{
    for (struct stream *one = LIST_FIRST(&streams->all), *next; one; one = next) {
        next = LIST_NEXT(one, link);
        end_stream(one, flow_has_backlog(&one->to_server));
    }
}
