/* While every lookup number is in use, further queries wait in the socket. */
#include "net/gate/confined/queries.h"

#include <sys/queue.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "net/gate/confined/dns.h"
#include "net/gate/confined/tell.h"

#define QUERIES_PER_TURN 64
#define SOCKETS_MAX 1024
#define QUERY_EVENTS (EPOLLIN | EPOLLET)

struct query_socket {
    LIST_ENTRY(query_socket) link;
    struct queries *queries;
    struct source source;
};

struct pending_query {
    struct dns_query query;
    const struct query_socket *socket; /* NULL once it is closed */
    struct sockaddr_in client;
};

struct queries {
    struct loop *loop;
    LIST_HEAD(, query_socket) sockets;
    struct pending_query *pending[GATE_LOOKUPS_MAX]; /* by lookup number */
    size_t count, socket_count;
};

static void ask_supervisor(struct queries *queries, const struct pending_query *asked)
{
    uint32_t number = 0;
    while (queries->pending[number])
        number++;
    queries->pending[number] = xalloc(sizeof *asked);
    *queries->pending[number] = *asked;
    queries->count++;
    enum lookup_type type = asked->query.type == DNS_TYPE_A      ? LOOKUP_IPV4
                            : asked->query.type == DNS_TYPE_AAAA ? LOOKUP_IPV6
                                                                 : LOOKUP_OTHER;
    tell_supervisor(&(struct gate_request){REQUEST_LOOKUP, number, type, asked->query.name});
}

static void close_socket(struct query_socket *socket)
{
    struct queries *queries = socket->queries;
    for (size_t i = 0; i < COUNT(queries->pending); i++)
        if (queries->pending[i] && queries->pending[i]->socket == socket)
            queries->pending[i]->socket = NULL;
    loop_discard(queries->loop, &socket->source);
    LIST_REMOVE(socket, link);
    queries->socket_count--;
    free(socket);
}

static void read_queries(void *owner, uint32_t events)
{
    struct query_socket *socket = owner;
    struct queries *queries = socket->queries;
    for (int i = 0; i < QUERIES_PER_TURN; i++) {
        uint8_t bytes[DNS_MESSAGE_MAX];
        struct pending_query asked = {.socket = socket};
        socklen_t length = sizeof asked.client;
        if (queries->count == GATE_LOOKUPS_MAX)
            return;
        ssize_t got =
            recvfrom(socket->source.fd, bytes, sizeof bytes, 0, (struct sockaddr *)&asked.client, &length);
        if (got <= 0 && events & EPOLLHUP) {
            close_socket(socket);
            return;
        }
        if (got < 0)
            return;
        if (dns_parse(bytes, (size_t)got, &asked.query))
            ask_supervisor(queries, &asked);
    }
    loop_rearm(queries->loop, &socket->source, QUERY_EVENTS);
}

struct queries *queries_open(struct loop *loop)
{
    struct queries *queries = xalloc(sizeof *queries);
    queries->loop = loop;
    return queries;
}

int queries_serve(struct queries *queries, int socket, struct error *error)
{
    if (queries->socket_count == SOCKETS_MAX) {
        fd_close(&socket);
        return 0;
    }
    queries->socket_count++;
    struct query_socket *made = xalloc(sizeof *made);
    *made = (struct query_socket){.queries = queries, .source = {socket, read_queries, made}};
    LIST_INSERT_HEAD(&queries->sockets, made, link);
    return loop_add(queries->loop, &made->source, QUERY_EVENTS, error);
}

void queries_answer(struct queries *queries, const struct gate_command *command)
{
    AUTO_FREE struct pending_query *asked = TAKE(queries->pending[command->number]);
    for (struct query_socket *socket = LIST_FIRST(&queries->sockets);
         socket && queries->count == GATE_LOOKUPS_MAX; socket = LIST_NEXT(socket, link))
        loop_rearm(queries->loop, &socket->source, QUERY_EVENTS);
    queries->count--;
    if (command->kind == COMMAND_NO_ANSWER || !asked->socket)
        return;
    uint8_t reply[DNS_MESSAGE_MAX];
    size_t length =
        dns_reply(&asked->query, command->kind == COMMAND_ANSWER ? &command->address : NULL, reply);
    sendto(asked->socket->source.fd, reply, length, MSG_NOSIGNAL, (const struct sockaddr *)&asked->client,
           sizeof asked->client);
}
