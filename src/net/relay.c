/* A connection goes through three stages: resolving, dialling and flowing. Until the last, nothing is read
 * from the client. Connections to one name share the lookup that is under way, so a slow name ties up one
 * thread however many wait for it, and delays no other. At the limit on connections, clients wait in the
 * listeners' queues. */
#include "net/relay.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <sys/queue.h>
#include <sys/resource.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/text.h"
#include "net/dial.h"
#include "net/gate/confined/flow.h"

#define CONNECTIONS_MAX 2048
#define LOOKUPS_MAX 128
#define DESCRIPTORS_WANTED 8192
#define DESCRIPTORS_SPARED 256 /* for the rest of the supervisor */
#define CONNECT_TIME (60 * SECOND)
#define ACCEPT_PAUSE (20 * MILLISECOND)
#define ACCEPTS_PER_TURN 64
#define IDLE_SECONDS 60
#define FLOW_EVENTS (EPOLLIN | EPOLLOUT | EPOLLET)

struct listener {
    LIST_ENTRY(listener) link;
    struct relay *relay;
    struct source source;
    struct target target;
};

struct shared_lookup {
    LIST_ENTRY(shared_lookup) link;
    struct relay *relay;
    struct source source;
    struct host_name name;
    struct lookup *lookup;
};

struct connection {
    LIST_ENTRY(connection) link;
    struct relay *relay;
    struct target target;
    int64_t accepted;
    const struct shared_lookup *awaited;
    struct dial dial;
    bool flowing;
    struct source client, server; /* until it flows, `server` borrows the dial's socket */
    struct flow to_server, to_client;
    struct inspector inspector;
};

struct relay {
    struct net_context *context;
    LIST_HEAD(, listener) listeners;
    LIST_HEAD(, shared_lookup) lookups;
    LIST_HEAD(, connection) connections;
    size_t lookup_count, count, limit, listener_count, listener_limit;
    bool paused;
    int64_t next_tick;
    struct flow_pool pool;
};

/* Walks a list from which the current item may be removed. */
#define FOREACH_REMOVABLE(item, list)                                 \
    for (__typeof__(LIST_FIRST(list))(item) = LIST_FIRST(list), next; \
         (item) && (next = LIST_NEXT(item, link), true); (item) = next)

static void tick_by(struct relay *relay, int64_t deadline)
{
    if (deadline && (!relay->next_tick || deadline < relay->next_tick))
        relay->next_tick = deadline;
}

static void set_option(int socket, int level, int name, int value)
{
    setsockopt(socket, level, name, &value, sizeof value);
}

/* The ends did their own batching. Probes find a peer that vanished while its connection was half closed. */
static void tune(int socket)
{
    set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, IDLE_SECONDS);
    set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
}

/* With `reset`, neither end can take what it received for a complete stream. */
static void end_connection(struct connection *connection, bool reset)
{
    static const struct linger at_once = {.l_onoff = 1};
    struct relay *relay = connection->relay;
    if (reset) {
        setsockopt(connection->client.fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
        setsockopt(connection->server.fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
    }
    loop_discard(&relay->context->loop, &connection->client);
    loop_remove(&relay->context->loop, &connection->server);
    dial_free(&connection->dial);
    flow_free(&connection->to_server);
    flow_free(&connection->to_client);
    inspector_free(&connection->inspector);
    LIST_REMOVE(connection, link);
    relay->count--;
    free(connection);
}

static void fail_connection(struct connection *connection, bool refused, const struct error *error)
{
    const struct target *target = &connection->target;
    net_journal_report(connection->relay->context->journal, refused ? EVENT_REFUSED : EVENT_FAILED,
                       (struct destination){target->name.text, target->port},
                       "The connection to %s:%u%s %s: %s.%s%s%s", target->name.text, target->port,
                       target->kind == TARGET_PUBLISHED   ? " in the sandbox"
                       : target->kind == TARGET_HOST_PORT ? " on the host"
                                                          : "",
                       refused ? "was refused" : "failed", error->cause, error->remedy[0] ? " " : "",
                       error->remedy, error->remedy[0] ? "." : "");
    end_connection(connection, true);
}

static void refuse_stream(struct connection *connection)
{
    const struct inspector *inspector = &connection->inspector;
    struct error error;
    (void)error_set(&error, EACCES, "inspect", "%s", inspector->refusal);
    if (inspector->other.text[0]) {
        AUTO_FREE char *flag = host_flag(inspector->other.text, inspector->port);
        (void)error_remedy(&error, "Connect to %s by its own name, which %s allows", inspector->other.text,
                           flag);
    } else {
        (void)error_remedy(&error, "--open-network would allow it");
    }
    fail_connection(connection, true, &error);
}

static void pump(struct connection *connection, const struct flow *from_ready, uint32_t events)
{
    struct relay *relay = connection->relay;
    struct flow *to_server = &connection->to_server, *to_client = &connection->to_client;
    flow_pump(to_server, &relay->pool);
    flow_pump(to_client, &relay->pool);
    if (to_server->state == FLOW_REFUSED)
        refuse_stream(connection);
    else if (to_server->state == FLOW_RESET || to_client->state == FLOW_RESET)
        end_connection(connection, true);
    else if ((to_server->state == FLOW_ENDED && to_client->state == FLOW_ENDED) ||
             (events & EPOLLERR && from_ready->state == FLOW_ENDED))
        end_connection(connection, false);
    else if (to_server->state == FLOW_YIELDED || to_client->state == FLOW_YIELDED) {
        loop_rearm(&relay->context->loop, &connection->client, FLOW_EVENTS);
        loop_rearm(&relay->context->loop, &connection->server, FLOW_EVENTS);
    }
}

static void client_ready(void *owner, uint32_t events)
{
    struct connection *connection = owner;
    pump(connection, &connection->to_server, events);
}

static int record_connection(const struct connection *connection, struct error *error)
{
    static const char *const ways[] = {
        [TARGET_NAME] = "gate", [TARGET_HOST_PORT] = "host-port", [TARGET_PUBLISHED] = "publish"};
    const struct target *target = &connection->target;
    struct address_text peer = dial_peer(&connection->dial);
    json_t *details =
        json_pack("{ss si ss ss}", "host", target->name.text, "port", target->port, "address", peer.text,
                  "via", connection->dial.tunnel_request ? "proxy" : ways[target->kind]);
    int result = net_journal_record(connection->relay->context->journal, EVENT_CONNECTED, details);
    return result < 0 ? error_from(error, result, "record", "it cannot be added to the audit trail") : 0;
}

static int start_flowing(struct connection *connection, struct error *error)
{
    struct loop *loop = &connection->relay->context->loop;
    int client = connection->client.fd, server = connection->server.fd;
    int result = record_connection(connection, error);
    if (result < 0)
        return result;
    tune(server);
    connection->inspector =
        (struct inspector){.name = connection->target.name, .port = connection->target.port};
    connection->to_server = (struct flow){client, server, &connection->to_client};
    connection->to_client = (struct flow){server, client, &connection->to_server};
    if (connection->target.kind == TARGET_NAME)
        connection->to_server.inspector = &connection->inspector;
    connection->flowing = true;
    result = loop_add(loop, &connection->client, FLOW_EVENTS, error);
    return result < 0 ? result : loop_add(loop, &connection->server, FLOW_EVENTS, error);
}

static void advance_dial(struct connection *connection)
{
    struct loop *loop = &connection->relay->context->loop;
    struct error error;
    loop_remove(loop, &connection->server);
    int result = dial_advance(&connection->dial, &error);
    connection->server.fd = connection->dial.fd;
    if (result == -EINPROGRESS) {
        tick_by(connection->relay, connection->dial.deadline);
        result = loop_add(loop, &connection->server, (uint32_t)connection->dial.events, &error);
    } else if (result == 0) {
        result = start_flowing(connection, &error);
    }
    if (result < 0)
        fail_connection(connection, false, &error);
}

static void server_ready(void *owner, uint32_t events)
{
    struct connection *connection = owner;
    if (connection->flowing)
        pump(connection, &connection->to_client, events);
    else
        advance_dial(connection);
}

static void end_lookup(struct shared_lookup *shared)
{
    loop_remove(&shared->relay->context->loop, &shared->source);
    lookup_release(&shared->lookup);
    LIST_REMOVE(shared, link);
    shared->relay->lookup_count--;
    free(shared);
}

static void lookup_ready(void *owner, uint32_t events)
{
    struct shared_lookup *shared = owner;
    struct error error;
    (void)events;
    FOREACH_REMOVABLE(connection, &shared->relay->connections)
    {
        if (connection->awaited != shared)
            continue;
        connection->awaited = NULL;
        int result = dial_plan(&connection->dial, shared->relay->context->config, shared->name.text,
                               connection->target.port, lookup_result(shared->lookup), &error);
        if (result < 0)
            fail_connection(connection, result == -EACCES, &error);
        else
            advance_dial(connection);
    }
    end_lookup(shared);
}

static int await_lookup(struct connection *connection, struct error *error)
{
    struct relay *relay = connection->relay;
    const struct host_name *name = &connection->target.name;
    struct shared_lookup *shared;
    struct lookup *lookup;
    LIST_FOREACH(shared, &relay->lookups, link)
    if (text_equal(shared->name.text, name->text)) {
        connection->awaited = shared;
        return 0;
    }
    if (relay->lookup_count == LOOKUPS_MAX)
        return error_set(error, EAGAIN, "resolve name", "%d other names are still resolving", LOOKUPS_MAX);
    int result = lookup_start(name->text, relay->context->config->proxy.host, &lookup, error);
    if (result < 0)
        return result;
    connection->awaited = shared = xalloc(sizeof *shared);
    *shared = (struct shared_lookup){
        .relay = relay, .source = {lookup_fd(lookup), lookup_ready, shared}, .name = *name, .lookup = lookup};
    LIST_INSERT_HEAD(&relay->lookups, shared, link);
    relay->lookup_count++;
    if ((result = loop_add(&relay->context->loop, &shared->source, EPOLLIN, error)) < 0)
        end_lookup(shared);
    return result;
}

static void begin_connection(struct relay *relay, int client, const struct target *target)
{
    struct connection *connection = xalloc(sizeof *connection);
    struct error error;
    connection->relay = relay;
    connection->target = *target;
    connection->accepted = clock_now();
    connection->dial.fd = -1;
    connection->client = (struct source){client, client_ready, connection};
    connection->server = (struct source){-1, server_ready, connection};
    LIST_INSERT_HEAD(&relay->connections, connection, link);
    relay->count++;
    tick_by(relay, connection->accepted + CONNECT_TIME);
    if (target->kind != TARGET_NAME) {
        dial_plan_loopback(&connection->dial, target->port,
                           target->kind == TARGET_PUBLISHED ? &relay->context->sandbox : NULL);
        advance_dial(connection);
    } else if (await_lookup(connection, &error) < 0) {
        fail_connection(connection, false, &error);
    }
}

static void listener_ready(void *owner, uint32_t events)
{
    struct listener *listener = owner;
    struct relay *relay = listener->relay;
    (void)events;
    for (int i = 0; relay->count < relay->limit; i++) {
        if (i == ACCEPTS_PER_TURN) {
            loop_rearm(&relay->context->loop, &listener->source, EPOLLIN | EPOLLET);
            return;
        }
        int client = accept4(listener->source.fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (client < 0 && errno == EAGAIN)
            return;
        if (client < 0)
            break;
        begin_connection(relay, client, &listener->target);
    }
    relay->paused = true;
    tick_by(relay, clock_now() + ACCEPT_PAUSE);
}

static void end_listener(struct listener *listener)
{
    loop_discard(&listener->relay->context->loop, &listener->source);
    LIST_REMOVE(listener, link);
    listener->relay->listener_count--;
    free(listener);
}

int relay_listen(struct relay *relay, int socket, const struct address *address, const struct target *target,
                 struct error *error)
{
    struct listener *listener = xalloc(sizeof *listener);
    union endpoint endpoint;
    socklen_t length = address_to_socket(address, target->port, &endpoint);
    *listener =
        (struct listener){.relay = relay, .source = {socket, listener_ready, listener}, .target = *target};
    LIST_INSERT_HEAD(&relay->listeners, listener, link);
    relay->listener_count++;
    set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
    tune(socket); /* accepted sockets inherit it */
    int result = bind(socket, &endpoint.any, length) < 0 || listen(socket, 2 * CONNECTIONS_MAX) < 0
                     ? error_system(error, "attach network", "cannot listen on %s port %u",
                                    address_format(address).text, target->port)
                     : loop_add(&relay->context->loop, &listener->source, EPOLLIN | EPOLLET, error);
    if (result < 0)
        end_listener(listener);
    return result;
}

bool relay_has_room(const struct relay *relay, size_t listeners)
{
    return relay->listener_count + listeners <= relay->listener_limit;
}

void relay_forget(struct relay *relay, const struct host_name *name)
{
    FOREACH_REMOVABLE(listener, &relay->listeners)
    if (text_equal(listener->target.name.text, name->text))
        end_listener(listener);
}

static void expire(struct connection *connection, int64_t now)
{
    struct error error;
    if (now >= connection->accepted + CONNECT_TIME) {
        (void)error_set(&error, ETIMEDOUT, "connect", "there was no answer in %lld s", CONNECT_TIME / SECOND);
        fail_connection(connection, false, &error);
        return;
    }
    tick_by(connection->relay, connection->accepted + CONNECT_TIME);
    if (connection->dial.deadline && now >= connection->dial.deadline)
        advance_dial(connection);
    else
        tick_by(connection->relay, connection->dial.deadline);
}

int64_t relay_tick(struct relay *relay)
{
    int64_t now = clock_now();
    if (!relay->next_tick || now < relay->next_tick)
        return relay->next_tick;
    relay->next_tick = 0;
    FOREACH_REMOVABLE(connection, &relay->connections)
    if (!connection->flowing)
        expire(connection, now);
    if (relay->paused) {
        relay->paused = false;
        FOREACH_REMOVABLE(listener, &relay->listeners)
        listener_ready(listener, EPOLLIN);
    }
    return relay->next_tick;
}

bool relay_is_dialling(const struct relay *relay, int64_t since)
{
    const struct connection *connection;
    LIST_FOREACH(connection, &relay->connections, link)
    if (!connection->flowing && connection->accepted > since)
        return true;
    return false;
}

bool relay_has_backlog(const struct relay *relay)
{
    const struct connection *connection;
    LIST_FOREACH(connection, &relay->connections, link)
    {
        bool inward = connection->target.kind == TARGET_PUBLISHED;
        if (connection->flowing && flow_has_backlog(inward ? &connection->to_client : &connection->to_server))
            return true;
    }
    return false;
}

/* The usual soft limit, 1,024, would hold only 500 connections. */
static void share_out_descriptors(struct relay *relay)
{
    struct rlimit files = {0};
    getrlimit(RLIMIT_NOFILE, &files);
    struct rlimit raised = {files.rlim_max < DESCRIPTORS_WANTED ? files.rlim_max : DESCRIPTORS_WANTED,
                            files.rlim_max};
    if (files.rlim_cur < raised.rlim_cur && setrlimit(RLIMIT_NOFILE, &raised) == 0)
        files = raised;
    rlim_t room =
        files.rlim_cur / 2 > DESCRIPTORS_SPARED ? files.rlim_cur - DESCRIPTORS_SPARED : files.rlim_cur / 2;
    relay->listener_limit = room / 4;
    rlim_t pairs = (room - relay->listener_limit) / 2;
    relay->limit = pairs < CONNECTIONS_MAX ? pairs : CONNECTIONS_MAX;
}

struct relay *relay_open(struct net_context *context)
{
    struct relay *relay = xalloc(sizeof *relay);
    relay->context = context;
    share_out_descriptors(relay);
    return relay;
}

void relay_close(struct relay *relay)
{
    FOREACH_REMOVABLE(listener, &relay->listeners)
    end_listener(listener);
    FOREACH_REMOVABLE(connection, &relay->connections)
    end_connection(connection, !connection->flowing || flow_has_backlog(&connection->to_server));
    FOREACH_REMOVABLE(shared, &relay->lookups)
    end_lookup(shared);
    flow_pool_free(&relay->pool);
    free(relay);
}
