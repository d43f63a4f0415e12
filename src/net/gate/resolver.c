#include "net/gate/resolver.h"

#include "base/alloc.h"
#include "base/fd.h"
#include "base/text.h"
#include "net/gate/asker.h"
#include "net/gate/gate.h"
#include "net/gate/names.h"

/* The other half of the gate's lookup numbers stays free for names that need no question. */
#define HELD_MAX (GATE_LOOKUPS_MAX / 2)

struct resolver {
    struct net_context *context;
    struct names *names;
    struct net_config added;   /* by the operator, since it was opened */
    struct asker *asker;       /* NULL if new names are refused outright */
    struct gate_request *held; /* lookups that wait for the operator's answer */
    size_t held_count;
    struct gate_request unpaired; /* the last refused lookup, unless that for the other family has come */
};

static bool wants_address(const struct gate_request *lookup)
{
    return lookup->kind == REQUEST_LOOKUP && lookup->detail != LOOKUP_OTHER;
}

/* A client usually asks for both families at once, and that is one refusal. */
static bool is_second_of_pair(struct resolver *resolver, const struct gate_request *lookup)
{
    const struct gate_request *first = &resolver->unpaired;
    bool paired = wants_address(lookup) && wants_address(first) && lookup->detail != first->detail &&
                  text_equal(lookup->name.text, first->name.text);
    resolver->unpaired = paired ? (struct gate_request){0} : *lookup;
    return paired;
}

static void report_refusal(struct resolver *resolver, const struct gate_request *lookup)
{
    struct net_journal *journal = resolver->context->journal;
    const char *name = lookup->name.text;
    /* Servers look up their clients' addresses as a matter of course. */
    if (is_second_of_pair(resolver, lookup) || text_ends_with(name, ".in-addr.arpa") ||
        text_ends_with(name, ".ip6.arpa"))
        return;
    if (!name[0])
        net_journal_report(journal, EVENT_REFUSED, (struct destination){0},
                           "A lookup of something that is not a host name was refused.");
    else
        net_journal_report(journal, EVENT_REFUSED, (struct destination){name},
                           "The lookup of %s was refused: %s. --allow-host %s would allow it.", name,
                           asker_recall(resolver->asker, &lookup->name) == NET_NO
                               ? "the user declined it"
                               : "it is not an allowed host",
                           name);
}

static void reply(const struct resolver *resolver, const struct gate_request *lookup,
                  enum gate_command_kind kind, const struct address *address)
{
    const struct gate_command command = {kind, lookup->number, address ? *address : (struct address){{0}}};
    gate_send(resolver->context->gate, &command, -1, -1);
}

/* Whether the lookup now depends on a question to the operator. */
static bool hold(struct resolver *resolver, const struct gate_request *lookup)
{
    const struct host_name *name = &lookup->name;
    if (!resolver->asker || !name->text[0] || !wants_address(lookup) ||
        asker_recall(resolver->asker, name) != NET_NOBODY || !asker_queue(resolver->asker, name))
        return false;
    if (resolver->held_count == HELD_MAX) {
        reply(resolver, lookup, COMMAND_NO_ANSWER, NULL);
        return true;
    }
    resolver->held = xresize(resolver->held, resolver->held_count + 1, sizeof *lookup);
    resolver->held[resolver->held_count++] = *lookup;
    return true;
}

static void answer(struct resolver *resolver, const struct gate_request *lookup, bool may_hold)
{
    static const struct address loopback = ADDRESS_IPV4(127, 0, 0, 1);
    const struct host_name *name = &lookup->name;
    const struct address *found = NULL;
    struct address address;
    struct ports ports = {0};
    struct error error;

    net_config_ports(resolver->context->config, name, &ports);
    net_config_ports(&resolver->added, name, &ports);
    if (asker_recall(resolver->asker, name) == NET_YES) {
        ports_add(&ports, PORT_HTTP);
        ports_add(&ports, PORT_HTTPS);
    }
    if (host_name_is_local(name))
        found = &loopback;
    else if (text_ends_with(name->text, "." GATE_DOMAIN))
        found = NULL;
    else if (!ports.count && may_hold && hold(resolver, lookup))
        return;
    else if (!ports.count)
        report_refusal(resolver, lookup);
    else if (names_admit(resolver->names, name, &ports, &address, &error) == 0)
        found = &address;
    else
        net_journal_report(resolver->context->journal, EVENT_FAILED, (struct destination){name->text},
                           "The lookup of %s failed: %s.", name->text, error.cause);
    free(ports.items);
    reply(resolver, lookup, found ? COMMAND_ANSWER : COMMAND_NO_SUCH_NAME, found);
}

static void release_held(void *owner, const struct host_name *name)
{
    struct resolver *resolver = owner;
    size_t kept = 0;
    for (size_t i = 0; i < resolver->held_count; i++)
        if (text_equal(resolver->held[i].name.text, name->text))
            answer(resolver, &resolver->held[i], false);
        else
            resolver->held[kept++] = resolver->held[i];
    resolver->held_count = kept;
}

void resolver_lookup(struct resolver *resolver, const struct gate_request *lookup)
{
    answer(resolver, lookup, true);
}

void resolver_allow(struct resolver *resolver, const char *text)
{
    (void)!net_config_allow_host(&resolver->added, text, &(struct error){0});
}

bool resolver_attempt(struct resolver *resolver, const struct gate_request *attempt)
{
    return names_note_attempt(resolver->names, attempt->number, attempt->detail);
}

/* Binds the socket, and hands it to the gate. */
static int start_resolver(const struct resolver *resolver, int *socket, struct error *error)
{
    struct address address;
    union endpoint endpoint;
    address_parse(GATE_RESOLVER, &address);
    socklen_t length = address_to_socket(&address, DNS_PORT, &endpoint);
    if (bind(*socket, &endpoint.any, length) < 0)
        return error_system(error, "attach network", "cannot start the sandbox's resolver");
    gate_send(resolver->context->gate, &(struct gate_command){COMMAND_SERVE_DNS}, fd_take(socket), -1);
    return 0;
}

int resolver_open(struct net_context *context, struct net_relay *relay, const struct net_hooks *hooks,
                  int routing, int socket, struct resolver **resolver, struct error *error)
{
    struct resolver *made = xalloc(sizeof *made);
    made->context = context;
    int result = names_open(context, relay, routing, &made->names, error);
    if (result == 0 && hooks->ask)
        result = asker_open(context, hooks, release_held, made, &made->asker, error);
    if (result == 0 && socket >= 0)
        result = start_resolver(made, &socket, error);
    fd_close(&socket);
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
    asker_close(resolver->asker);
    names_close(resolver->names);
    net_config_free(&resolver->added);
    free(resolver->held);
    free(resolver);
}
