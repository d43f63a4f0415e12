/* While every lookup number is in use, further queries wait in the socket. */
#include "net/gate/confined/queries.h"

#include "base/alloc.h"
#include "net/gate/confined/dns.h"
#include "net/gate/confined/tell.h"

#define QUERIES_PER_TURN 64
#define QUERY_EVENTS (EPOLLIN | EPOLLET)

struct pending_query {
    struct dns_query query;
    struct sockaddr_in client;
};

struct queries {
    struct loop *loop;
    struct source socket;
    struct pending_query *pending[GATE_LOOKUPS_MAX]; /* by lookup number */
    size_t count;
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

static void read_queries(void *owner, uint32_t events)
{
    struct queries *queries = owner;
    (void)events;
    for (int i = 0; i < QUERIES_PER_TURN; i++) {
        uint8_t bytes[DNS_MESSAGE_MAX];
        struct pending_query asked;
        socklen_t length = sizeof asked.client;
        if (queries->count == GATE_LOOKUPS_MAX)
            return;
        ssize_t got =
            recvfrom(queries->socket.fd, bytes, sizeof bytes, 0, (struct sockaddr *)&asked.client, &length);
        if (got < 0)
            return;
        if (dns_parse(bytes, (size_t)got, &asked.query))
            ask_supervisor(queries, &asked);
    }
    loop_rearm(queries->loop, &queries->socket, QUERY_EVENTS);
}

struct queries *queries_open(struct loop *loop)
{
    struct queries *queries = xalloc(sizeof *queries);
    queries->loop = loop;
    queries->socket = (struct source){-1, read_queries, queries};
    return queries;
}

int queries_serve(struct queries *queries, int socket, struct error *error)
{
    queries->socket.fd = socket;
    return loop_add(queries->loop, &queries->socket, QUERY_EVENTS, error);
}

void queries_answer(struct queries *queries, const struct gate_command *command)
{
    AUTO_FREE struct pending_query *asked = TAKE(queries->pending[command->number]);
    if (queries->count-- == GATE_LOOKUPS_MAX)
        loop_rearm(queries->loop, &queries->socket, QUERY_EVENTS);
    if (command->kind == COMMAND_NO_ANSWER)
        return;
    uint8_t reply[DNS_MESSAGE_MAX];
    size_t length =
        dns_reply(&asked->query, command->kind == COMMAND_ANSWER ? &command->address : NULL, reply);
    sendto(queries->socket.fd, reply, length, MSG_NOSIGNAL, (const struct sockaddr *)&asked->client,
           sizeof asked->client);
}
