/* A connection is resolved, dialled, and then carried by the gate, which says when it has ended. Connections
 * to a host that has a secret go to the broker instead, which keeps its own count. Connections to one name
 * share the lookup that is under way, so a slow name ties up one thread however many wait for it, and delays
 * no other. At the limit on connections, clients wait in the listeners' queues. */
#include "net/relay.h"

#include <errno.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/resource.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/text.h"
#include "net/broker/broker.h"
#include "net/dial.h"
#include "net/gate/gate.h"

#define LOOKUPS_MAX 128
#define DESCRIPTORS_SPARED 256 /* for the rest of the supervisor */
#define CONNECT_TIME (60 * SECOND)
#define ACCEPT_PAUSE (20 * MILLISECOND)
#define ACCEPTS_PER_TURN 64
#define IDLE_SECONDS 60

static const char *const refusal_causes[REFUSAL_COUNT] = {
    [REFUSAL_OTHER_SERVER_NAME] = "its TLS server name is another host's",
    [REFUSAL_OTHER_HTTP_HOST] = "its HTTP Host is another's",
    [REFUSAL_NO_SERVER_NAME] = "its TLS hello names no server",
    [REFUSAL_CLEARTEXT_HTTP2] = "cleartext HTTP/2 hides its host",
    [REFUSAL_UNKNOWN_PROTOCOL] = "ports 80 and 443 carry only HTTP, TLS and SSH",
    [REFUSAL_MALFORMED_HELLO] = "its TLS hello is malformed",
    [REFUSAL_MALFORMED_HTTP] = "its HTTP request is malformed",
};

struct listener {
    LIST_ENTRY(listener) link;
    struct net_relay *relay;
    struct source source; /* -1 without namespaces */
    struct target target;
    struct address address;
};

struct shared_lookup {
    LIST_ENTRY(shared_lookup) link;
    struct net_relay *relay;
    struct source source;
    struct host_name name;
    struct lookup *lookup;
};

struct connection {
    LIST_ENTRY(connection) link;
    struct net_relay *relay;
    struct target target;
    int64_t accepted;
    const struct shared_lookup *awaited;
    struct dial dial;
    int client;
    struct source server; /* borrows the dial's socket */
};

struct net_relay {
    struct net_context *context;
    LIST_HEAD(, listener) listeners;
    LIST_HEAD(, shared_lookup) lookups;
    LIST_HEAD(, connection) connections;          /* that are being made */
    struct target *carried[GATE_CONNECTIONS_MAX]; /* by the number that the gate knows them by */
    size_t count, carried_count;                  /* `count` includes the carried ones */
    size_t lookup_count, limit, listener_count, listener_limit;
    bool paused, stopped;
    int64_t next_tick;
};

/* Walks a list from which the current item may be removed. */
#define FOREACH_REMOVABLE(item, list)                                 \
    for (__typeof__(LIST_FIRST(list))(item) = LIST_FIRST(list), next; \
         (item) && (next = LIST_NEXT(item, link), true); (item) = next)

static void tick_by(struct net_relay *relay, int64_t deadline)
{
    if (deadline && (!relay->next_tick || deadline < relay->next_tick))
        relay->next_tick = deadline;
}

static void set_option(int socket, int level, int name, int value)
{
    setsockopt(socket, level, name, &value, sizeof value);
}

/* The two ends have already batched their writes, so Nagle's algorithm is off. Keep-alive probes find a peer
 * that vanished while its connection was half closed. Closing resets the connection, unless the gate saw it
 * end cleanly, so that a stream that was cut short never looks complete. */
static void tune(int socket)
{
    static const struct linger reset = {.l_onoff = 1};
    set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, IDLE_SECONDS);
    set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
    setsockopt(socket, SOL_SOCKET, SO_LINGER, &reset, sizeof reset);
}

static void end_connection(struct connection *connection)
{
    struct net_relay *relay = connection->relay;
    loop_remove(&relay->context->loop, &connection->server);
    fd_close(&connection->client);
    dial_free(&connection->dial);
    LIST_REMOVE(connection, link);
    relay->count--;
    free(connection);
}

static void report(const struct net_relay *relay, const struct target *target, bool refused,
                   const char *address, const struct error *error)
{
    net_journal_report(
        relay->context->journal, refused ? EVENT_REFUSED : EVENT_FAILED,
        (struct destination){target->name.text, target->port, address},
        "The connection to %s:%u%s %s: %s.%s%s%s%s", target->name.text, target->port,
        target->kind == TARGET_PUBLISHED   ? " in the sandbox"
        : target->kind == TARGET_HOST_PORT ? " on the host"
                                           : "",
        refused ? "was refused" : "failed", error->cause, error->remedy[0] ? " " : "", error->remedy,
        error->remedy[0] ? "." : "",
        !refused && relay->context->config->ignores_a_proxy && target->kind != TARGET_PUBLISHED &&
                target->kind != TARGET_HOST_PORT
            ? " HTTPS_PROXY is not used: --proxy \"${https_proxy:-$HTTPS_PROXY}\" would go through it."
            : "");
}

static void fail_connection(struct connection *connection, bool refused, const struct error *error)
{
    const char *address = connection->dial.refused.text;
    report(connection->relay, &connection->target, refused, address[0] ? address : NULL, error);
    end_connection(connection);
}

bool relay_end_carried(struct net_relay *relay, const struct gate_request *ended)
{
    AUTO_FREE struct target *target = TAKE(relay->carried[ended->number]);
    struct error error;
    if (!target)
        return false;
    relay->carried_count--;
    relay->count--;
    if (ended->detail == REFUSAL_NONE)
        return true;
    if (target->kind != TARGET_NAME)
        return false;
    (void)error_set(&error, EACCES, "inspect", "%s", refusal_causes[ended->detail]);
    if (ended->name.text[0]) {
        AUTO_FREE char *flag = host_flag(ended->name.text, target->port);
        (void)error_remedy(&error, "Connect to %s by its own name, which %s allows", ended->name.text, flag);
    } else {
        (void)error_remedy(&error, "--open-network would allow it");
    }
    report(relay, target, true, NULL, &error);
    return true;
}

/* The broker's binding for it, or -1. */
static int binding_of(const struct net_relay *relay, const struct target *target)
{
    return target->kind != TARGET_PUBLISHED
               ? broker_find(relay->context->broker, target->name.text, target->port)
               : -1;
}

static int record_connection(const struct connection *connection, struct error *error)
{
    static const char *const ways[] = {[TARGET_ADDRESS] = "gate",
                                       [TARGET_NAME] = "gate",
                                       [TARGET_HOST_PORT] = "host-port",
                                       [TARGET_PUBLISHED] = "publish"};
    const struct target *target = &connection->target;
    struct address_text peer = dial_peer(&connection->dial);
    json_t *details =
        json_pack("{ss si ss ss}", "host", target->name.text, "port", target->port, "address", peer.text,
                  "via", connection->dial.tunnel_request ? "proxy" : ways[target->kind]);
    int result = net_journal_record(connection->relay->context->journal, EVENT_CONNECTED, details);
    return result < 0 ? error_from(error, result, "record", "it cannot be added to the audit trail") : 0;
}

static void hand_to_gate(struct connection *connection)
{
    struct net_relay *relay = connection->relay;
    const struct target *target = &connection->target;
    struct gate_command carry = {COMMAND_CARRY, .port = target->port,
                                 .client_is_outside = target->kind == TARGET_PUBLISHED};
    if (target->kind == TARGET_NAME)
        carry.name = target->name;
    while (relay->carried[carry.number])
        carry.number++;
    relay->carried[carry.number] = xalloc(sizeof *target);
    *relay->carried[carry.number] = *target;
    relay->carried_count++;
    relay->count++;
    connection->server.fd = -1;
    gate_send(relay->context->gate, &carry, fd_take(&connection->client), fd_take(&connection->dial.fd));
    end_connection(connection);
}

static int hand_over(struct connection *connection, struct error *error)
{
    int binding = binding_of(connection->relay, &connection->target);
    tune(connection->dial.fd);
    if (binding < 0) {
        hand_to_gate(connection);
        return 0;
    }
    int result = broker_carry(connection->relay->context->broker, (size_t)binding, connection->client,
                              connection->dial.fd, error);
    if (result == 0)
        end_connection(connection);
    return result;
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
    } else if (result == 0 && (result = record_connection(connection, &error)) == 0) {
        result = hand_over(connection, &error);
    }
    if (result < 0)
        fail_connection(connection, false, &error);
}

static void server_ready(void *owner, uint32_t events)
{
    (void)events;
    advance_dial(owner);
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
    struct net_relay *relay = connection->relay;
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

static void begin_connection(struct net_relay *relay, int client, const struct target *target)
{
    struct connection *connection = xalloc(sizeof *connection);
    struct error error;
    connection->relay = relay;
    connection->target = *target;
    connection->accepted = clock_now();
    connection->dial.fd = -1;
    connection->client = client;
    connection->server = (struct source){-1, server_ready, connection};
    LIST_INSERT_HEAD(&relay->connections, connection, link);
    relay->count++;
    tick_by(relay, connection->accepted + CONNECT_TIME);
    if (binding_of(relay, target) >= 0 && broker_check(relay->context->broker, &error) < 0) {
        fail_connection(connection, false, &error);
        return;
    }
    if (target->kind == TARGET_ADDRESS) {
        connection->dial = (struct dial){.fd = -1, .count = 1, .port = target->port};
        address_parse(target->name.text, connection->dial.addresses);
        advance_dial(connection);
    } else if (target->kind != TARGET_NAME) {
        dial_plan_loopback(&connection->dial, target->port,
                           target->kind == TARGET_PUBLISHED ? &relay->context->sandbox : NULL);
        advance_dial(connection);
    } else if (await_lookup(connection, &error) < 0) {
        fail_connection(connection, false, &error);
    }
}

/* Sockets that the gate has not taken count again, since it could claim that their connections have ended. */
static bool may_accept(const struct net_relay *relay)
{
    return relay->count + gate_unsent_sockets(relay->context->gate) < relay->limit;
}

static void listener_ready(void *owner, uint32_t events)
{
    struct listener *listener = owner;
    struct net_relay *relay = listener->relay;
    (void)events;
    for (int i = 0; may_accept(relay); i++) {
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

int relay_listen(struct net_relay *relay, int socket, const struct address *address,
                 const struct target *target, struct error *error)
{
    if (relay->stopped) {
        fd_close(&socket);
        return error_set(error, ENETDOWN, "attach network", "the network is down");
    }
    struct listener *listener = xalloc(sizeof *listener);
    union endpoint endpoint;
    socklen_t length = address_to_socket(address, target->port, &endpoint);
    *listener = (struct listener){
        .relay = relay, .source = {socket, listener_ready, listener}, .target = *target, .address = *address};
    LIST_INSERT_HEAD(&relay->listeners, listener, link);
    relay->listener_count++;
    if (socket < 0)
        return 0;
    set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
    tune(socket); /* accepted sockets inherit it */
    int result = bind(socket, &endpoint.any, length) < 0 || listen(socket, 2 * GATE_CONNECTIONS_MAX) < 0
                     ? error_system(error, "attach network", "cannot listen on %s port %u",
                                    address_format(address).text, target->port)
                     : loop_add(&relay->context->loop, &listener->source, EPOLLIN | EPOLLET, error);
    if (result < 0)
        end_listener(listener);
    return result;
}

int relay_admit(struct net_relay *relay, const struct address *address, uint16_t port, int client)
{
    AUTO_CLOSE int owned = client;
    const struct listener *listener = LIST_FIRST(&relay->listeners);
    while (listener &&
           (listener->target.port != port || memcmp(&listener->address, address, sizeof *address) != 0))
        listener = LIST_NEXT(listener, link);
    if (!listener || client < 0)
        return !listener ? -ENOENT : may_accept(relay) ? 0 : -EAGAIN;
    tune(client);
    begin_connection(relay, fd_take(&owned), &listener->target);
    return 0;
}

bool relay_has_room(const struct net_relay *relay, size_t listeners)
{
    return relay->listener_count + listeners <= relay->listener_limit;
}

void relay_forget(struct net_relay *relay, const struct host_name *name)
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

int64_t relay_tick(struct net_relay *relay)
{
    int64_t now = clock_now();
    if (!relay->next_tick || now < relay->next_tick)
        return relay->next_tick;
    relay->next_tick = 0;
    FOREACH_REMOVABLE(connection, &relay->connections)
    expire(connection, now);
    if (relay->paused) {
        relay->paused = false;
        FOREACH_REMOVABLE(listener, &relay->listeners)
        listener_ready(listener, EPOLLIN);
    }
    return relay->next_tick;
}

bool relay_is_dialling(const struct net_relay *relay, int64_t since)
{
    const struct connection *connection;
    LIST_FOREACH(connection, &relay->connections, link)
    if (connection->accepted > since)
        return true;
    return false;
}

bool relay_is_carrying(const struct net_relay *relay)
{
    return relay->carried_count > 0;
}

/* The usual soft limit, 1,024, would hold only 500 connections. The gate inherits the raised one. */
static void share_out_descriptors(struct net_relay *relay)
{
    rlim_t files = fd_raise_limit(),
           room = files / 2 > DESCRIPTORS_SPARED ? files - DESCRIPTORS_SPARED : files / 2;
    relay->listener_limit = room / 4;
    rlim_t pairs = (room - relay->listener_limit) / 2;
    relay->limit = pairs < GATE_CONNECTIONS_MAX ? pairs : GATE_CONNECTIONS_MAX;
}

struct net_relay *relay_open(struct net_context *context)
{
    struct net_relay *relay = xalloc(sizeof *relay);
    relay->context = context;
    share_out_descriptors(relay);
    return relay;
}

void relay_stop(struct net_relay *relay)
{
    relay->stopped = true;
    FOREACH_REMOVABLE(listener, &relay->listeners)
    end_listener(listener);
    FOREACH_REMOVABLE(connection, &relay->connections)
    end_connection(connection);
    FOREACH_REMOVABLE(shared, &relay->lookups)
    end_lookup(shared);
}

void relay_close(struct net_relay *relay)
{
    relay_stop(relay);
    for (size_t i = 0; i < COUNT(relay->carried); i++)
        free(relay->carried[i]);
    free(relay);
}
