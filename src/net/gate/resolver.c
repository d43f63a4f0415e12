#include "net/gate/resolver.h"

#include "base/alloc.h"
#include "base/text.h"
#include "net/gate/asker.h"
#include "net/gate/confined/dns.h"
#include "net/gate/names.h"

#define HELD_MAX 128
#define QUERIES_PER_TURN 64

struct client_query {
    struct dns_query query;
    struct sockaddr_in client;
};

struct resolver {
    struct net_context *context;
    struct source socket;
    struct names *names;
    struct asker *asker;       /* NULL if new names are refused outright */
    struct client_query *held; /* until the operator has answered */
    size_t held_count;
    struct dns_query unpaired; /* the last refusal, unless its twin has come */
};

static bool wants_address(const struct dns_query *query)
{
    return query->type == DNS_TYPE_A || query->type == DNS_TYPE_AAAA;
}

/* One lookup is usually two queries, one for each family. */
static bool is_twin(struct resolver *resolver, const struct dns_query *query)
{
    bool twin = wants_address(query) && wants_address(&resolver->unpaired) &&
                query->type != resolver->unpaired.type &&
                text_equal(query->name.text, resolver->unpaired.name.text);
    resolver->unpaired = twin ? (struct dns_query){0} : *query;
    return twin;
}

static void report_refusal(struct resolver *resolver, const struct dns_query *query)
{
    struct net_journal *journal = resolver->context->journal;
    const char *name = query->name.text;
    /* Servers look up their clients' addresses as a matter of course. */
    if (is_twin(resolver, query) || text_ends_with(name, ".in-addr.arpa") ||
        text_ends_with(name, ".ip6.arpa"))
        return;
    if (!name[0])
        net_journal_report(journal, EVENT_REFUSED, (struct destination){0},
                           "A lookup of something that is not a host name was refused.");
    else
        net_journal_report(journal, EVENT_REFUSED, (struct destination){name},
                           "The lookup of %s was refused: %s. --allow-host %s would allow it.", name,
                           asker_recall(resolver->asker, &query->name) == NET_NO
                               ? "the user declined it"
                               : "it is not an allowed host",
                           name);
}

/* Whether the query was set aside for a question to the operator. */
static bool hold(struct resolver *resolver, const struct client_query *asked)
{
    const struct host_name *name = &asked->query.name;
    if (!resolver->asker || !name->text[0] || !wants_address(&asked->query) ||
        asker_recall(resolver->asker, name) != NET_NOBODY || !asker_queue(resolver->asker, name))
        return false;
    /* One that finds no room is sent again by its client. */
    if (resolver->held_count < HELD_MAX) {
        resolver->held = xresize(resolver->held, resolver->held_count + 1, sizeof *asked);
        resolver->held[resolver->held_count++] = *asked;
    }
    return true;
}

static void answer(struct resolver *resolver, const struct client_query *asked, bool may_hold)
{
    static const struct address loopback = ADDRESS_IPV4(127, 0, 0, 1);
    const struct host_name *name = &asked->query.name;
    const struct address *found = NULL;
    struct address address;
    struct ports ports = {0};
    struct error error;
    uint8_t reply[DNS_MESSAGE_MAX];

    net_config_ports(resolver->context->config, name, &ports);
    if (asker_recall(resolver->asker, name) == NET_YES) {
        ports_add(&ports, PORT_HTTP);
        ports_add(&ports, PORT_HTTPS);
    }
    if (host_name_is_local(name))
        found = &loopback;
    else if (text_ends_with(name->text, "." GATE_DOMAIN))
        found = NULL;
    else if (!ports.count && may_hold && hold(resolver, asked))
        return;
    else if (!ports.count)
        report_refusal(resolver, &asked->query);
    else if (names_admit(resolver->names, name, &ports, &address, &error) == 0)
        found = &address;
    else
        net_journal_report(resolver->context->journal, EVENT_FAILED, (struct destination){name->text},
                           "The lookup of %s failed: %s.", name->text, error.cause);
    free(ports.items);
    sendto(resolver->socket.fd, reply, dns_reply(&asked->query, found, reply), 0,
           (const struct sockaddr *)&asked->client, sizeof asked->client);
}

static void release_held(void *owner, const struct host_name *name)
{
    struct resolver *resolver = owner;
    size_t kept = 0;
    for (size_t i = 0; i < resolver->held_count; i++)
        if (text_equal(resolver->held[i].query.name.text, name->text))
            answer(resolver, &resolver->held[i], false);
        else
            resolver->held[kept++] = resolver->held[i];
    resolver->held_count = kept;
}

static void read_queries(void *owner, uint32_t events)
{
    struct resolver *resolver = owner;
    (void)events;
    for (int i = 0; i < QUERIES_PER_TURN; i++) {
        uint8_t bytes[DNS_MESSAGE_MAX];
        struct client_query asked;
        socklen_t length = sizeof asked.client;
        ssize_t got =
            recvfrom(resolver->socket.fd, bytes, sizeof bytes, 0, (struct sockaddr *)&asked.client, &length);
        if (got < 0)
            return;
        if (dns_parse(bytes, (size_t)got, &asked.query))
            answer(resolver, &asked, true);
    }
}

static int start_resolver(struct resolver *resolver, struct error *error)
{
    struct address address;
    union endpoint endpoint;
    address_parse(GATE_RESOLVER, &address);
    socklen_t length = address_to_socket(&address, DNS_PORT, &endpoint);
    if (bind(resolver->socket.fd, &endpoint.any, length) < 0)
        return error_system(error, "attach network", "cannot start the sandbox's resolver");
    return loop_add(&resolver->context->loop, &resolver->socket, EPOLLIN, error);
}

int resolver_open(struct net_context *context, struct relay *relay, const struct net_hooks *hooks,
                  int routing, int socket, struct resolver **resolver, struct error *error)
{
    struct resolver *made = xalloc(sizeof *made);
    made->context = context;
    made->socket = (struct source){socket, read_queries, made};
    int result = names_open(context, relay, routing, &made->names, error);
    if (result == 0 && hooks->ask)
        result = asker_open(context, hooks, release_held, made, &made->asker, error);
    if (result == 0)
        result = start_resolver(made, error);
    if (result < 0)
        resolver_close(made);
    else
        *resolver = made;
    return result;
}

void resolver_close(struct resolver *resolver)
{
    if (!resolver)
        return;
    loop_discard(&resolver->context->loop, &resolver->socket);
    asker_close(resolver->asker);
    names_close(resolver->names);
    free(resolver->held);
    free(resolver);
}
