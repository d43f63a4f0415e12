/* One thread owns the network from start to end. It sets everything up while the caller waits, so that a
 * failure is known before any command is released. It must be this thread that starts the gate, since the
 * kernel kills the gate when the thread that started it ends. From then on, callers reach the thread in one
 * way: they ask it to catch up, and wait. */
#include "net/net.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "net/broker/broker.h"
#include "net/dialer.h"
#include "net/forward.h"
#include "net/gate/gate.h"
#include "net/gate/resolver.h"
#include "net/netlink.h"
#include "net/slirp/slirp.h"
#include "net/slirp/uplink.h"
#include "net/thread.h"

/* A command can send and exit before its connection has been dialled. Wait briefly, so that a refusal is
 * reported and queued bytes are sent.
 */
#define NOTE_GRACE (100 * MILLISECOND)
#define DIAL_GRACE (1 * SECOND)
#define DELIVERY_GRACE (3 * SECOND)
#define FLUSH_TIME (3 * SECOND)
#define GRACE_PAUSE (2 * MILLISECOND)

/* The arguments and the result of net_attach. */
struct attachment {
    const struct net_hooks *hooks;
    const struct strv *writable;
    int namespace_fd;
    struct error *error;
    int result;
};

struct net {
    struct net_context context;
    struct net_relay *relay;
    struct resolver *resolver;
    struct uplink *uplink;
    struct net_dialer *dialer;
    int routing, statistics;
    struct source wake;
    pthread_t thread;

    pthread_mutex_t lock; /* over all that follows */
    pthread_cond_t progress;
    struct attachment *attachment; /* NULL once the thread has finished with it */
    uint64_t requested, served;
    struct strv allowed; /* hosts that the thread has yet to add */
    bool closing;
    unsigned long long unroutable;
};

const char *net_resolver_file(bool open)
{
    /* The gate answers at once, unless it is waiting for the operator. */
    return open ? "nameserver " SLIRP_RESOLVER "\n"
                : "nameserver " GATE_RESOLVER "\nsearch " GATE_DOMAIN "\noptions timeout:30 attempts:5\n";
}

static void clear_wake(void *owner, uint32_t events)
{
    const struct net *net = owner;
    eventfd_t ignored;
    (void)events;
    eventfd_read(net->wake.fd, &ignored);
}

static int64_t earlier(int64_t one, int64_t other)
{
    return !one || (other && other < one) ? other : one;
}

static void turn(struct net *net, int64_t deadline)
{
    deadline = earlier(deadline, relay_tick(net->relay));
    if (net->context.gate)
        deadline = earlier(deadline, gate_tick(net->context.gate));
    loop_turn(&net->context.loop, deadline);
}

static void flush_gate(struct net *net, int64_t deadline)
{
    gate_flush(net->context.gate);
    while (gate_is_flushing(net->context.gate) && clock_now() < deadline)
        turn(net, deadline);
}

/* Handles all that commands did before now, and waits for connections that are younger than `grace`. */
static void await_dials(struct net *net, int64_t grace, int64_t deadline)
{
    turn(net, clock_now() - MILLISECOND);
    while (clock_now() < deadline && relay_is_dialling(net->relay, clock_now() - grace))
        turn(net, clock_now() + GRACE_PAUSE);
}

static void catch_up(struct net *net)
{
    await_dials(net, NOTE_GRACE, clock_now() + NOTE_GRACE);
    if (net->context.gate)
        flush_gate(net, clock_now() + FLUSH_TIME);
}

static void deliver_last_bytes(struct net *net, int64_t deadline)
{
    await_dials(net, DIAL_GRACE, deadline);
    while (relay_is_carrying(net->relay) && clock_now() < deadline) {
        flush_gate(net, deadline);
        if (!gate_has_backlog(net->context.gate))
            return;
        turn(net, clock_now() + GRACE_PAUSE);
    }
}

/* Returns when the network is to be closed. */
static void serve(struct net *net)
{
    for (;;) {
        pthread_mutex_lock(&net->lock);
        uint64_t request = net->requested;
        bool closing = net->closing, wanted = request != net->served;
        AUTO_STRV struct strv allowed = net->allowed;
        net->allowed = (struct strv){0};
        pthread_mutex_unlock(&net->lock);
        for (size_t i = 0; net->resolver && i < allowed.count; i++)
            resolver_allow(net->resolver, allowed.items[i]);
        if (closing)
            return;
        if (!wanted) {
            turn(net, 0);
            continue;
        }
        catch_up(net);
        pthread_mutex_lock(&net->lock);
        net->served = request;
        pthread_cond_broadcast(&net->progress);
        pthread_mutex_unlock(&net->lock);
    }
}

/* With the lock held. */
static uint64_t request_catch_up(struct net *net)
{
    eventfd_write(net->wake.fd, 1);
    return ++net->requested;
}

/* How often the sandbox's kernel has found no route for an IPv4 address. */
static unsigned long long count_unroutable(const struct net *net)
{
    char text[1024] = "";
    if (pread(net->statistics, text, sizeof text - 1, 0) <= 0)
        return 0;
    /* A line of names, then a line of values. */
    const char *column = strstr(text, " OutNoRoutes"), *value = strchr(text, '\n');
    for (const char *at = text; column && value && at <= column; at++)
        if (*at == ' ')
            value = strchr(value + 1, ' ');
    return column && value ? strtoull(value, NULL, 10) : 0;
}

static int attach_backend(struct net *net, const struct net_hooks *hooks, const struct strv *writable,
                          struct error *error)
{
    const struct net_config *config = net->context.config;
    if (config->without_namespaces) {
        int r = resolver_open(&net->context, net->relay, hooks, -1, -1, &net->resolver, error);
        return r < 0 ? r : dialer_open(&net->context, net->relay, net->resolver, &net->dialer, error);
    }
    struct opening opened[] = {NETLINK_OPENING,
                               {.path = "/proc/self/net/snmp", .flags = O_RDONLY},
                               {.family = AF_INET, .type = SOCK_DGRAM}};
    int result = namespace_open(&net->context.sandbox, opened, COUNT(opened) - config->open, error);
    if (result < 0)
        return result;
    net->routing = opened[0].fd;
    net->statistics = opened[1].fd;
    net->unroutable = count_unroutable(net);
    if (!config->open)
        return resolver_open(&net->context, net->relay, hooks, net->routing, opened[2].fd, &net->resolver,
                             error);
    if (config->proxy.host)
        net_journal_announce(
            net->context.journal, "net.direct",
            "Commands on the open network connect directly, not through the configured proxy.");
    return uplink_open(&net->context, writable, net->routing, &net->uplink, error);
}

static bool take_gate_request(void *owner, const struct gate_request *request)
{
    const struct net *net = owner;
    if (request->kind == REQUEST_ENDED)
        return relay_end_carried(net->relay, request);
    if (net->resolver && request->kind == REQUEST_LOOKUP)
        resolver_lookup(net->resolver, request);
    else if (net->resolver && request->kind == REQUEST_ATTEMPT)
        resolver_attempt(net->resolver, request);
    else
        return false;
    return true;
}

/* With no listener left, connections are refused at once rather than time out. */
static void gate_went_down(void *owner)
{
    const struct net *net = owner;
    relay_stop(net->relay);
}

static int attach(struct net *net, const struct attachment *given)
{
    struct net_context *context = &net->context;
    const struct net_config *config = context->config;
    const struct gate_handlers handlers = {take_gate_request, gate_went_down, net};
    struct error *error = given->error;
    bool needs_gate = !config->open || config->publish.count || config->host_ports.count ||
                      broker_config(context->broker)->binding_count;
    int result =
        config->without_namespaces ? 0 : namespace_pin(given->namespace_fd, &context->sandbox, error);
    if (result < 0 || (result = loop_open(&context->loop, error)) < 0 ||
        (needs_gate && (result = gate_start(context, &handlers, &context->gate, error)) < 0))
        return result;
    net->wake.fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if ((result = loop_add(&context->loop, &net->wake, EPOLLIN, error)) < 0 ||
        (result = forward_ports(context, net->relay, error)) < 0 ||
        (result = attach_backend(net, given->hooks, given->writable, error)) < 0)
        return result;
    return needs_gate ? gate_await_ready(context->gate, error) : 0;
}

/* False if the gate's death could not be confirmed. */
static bool detach(struct net *net, int64_t deadline)
{
    dialer_stop(net->dialer);
    resolver_close(net->resolver);
    relay_stop(net->relay);
    bool is_dead = gate_close(net->context.gate);
    if (!is_dead)
        net_journal_announce(net->context.journal, EVENT_FAILED,
                             "The death of " GATE_PROGRAM " was not confirmed.");
    uplink_close(net->uplink, deadline);
    return is_dead;
}

static void *run_thread(void *argument)
{
    struct net *net = argument;
    struct attachment *given = net->attachment;
    int result = attach(net, given);
    if (result < 0 && !detach(net, 0))
        result = error_negative(given->error->code = EOWNERDEAD);
    pthread_mutex_lock(&net->lock);
    given->result = result;
    net->attachment = NULL;
    pthread_cond_broadcast(&net->progress);
    pthread_mutex_unlock(&net->lock);
    if (result < 0)
        return NULL;
    serve(net);
    int64_t deadline = clock_now() + DELIVERY_GRACE;
    deliver_last_bytes(net, deadline);
    detach(net, deadline);
    return NULL;
}

/* Once the thread has ended. */
static void net_free(struct net *net)
{
    dialer_free(net->dialer);
    relay_close(net->relay);
    net_journal_close(net->context.journal);
    fd_close(&net->wake.fd);
    fd_close(&net->routing);
    fd_close(&net->statistics);
    fd_close(&net->context.loop.fd);
    namespace_close(&net->context.sandbox);
    pthread_cond_destroy(&net->progress);
    pthread_mutex_destroy(&net->lock);
    free(net);
}

int net_attach(const struct net_config *config, struct broker *broker, const struct net_hooks *hooks,
               const struct strv *writable, int namespace_fd, struct net **net, struct error *error)
{
    struct attachment attachment = {hooks, writable, namespace_fd, error};
    struct net *made = xalloc(sizeof *made);
    made->context.config = config;
    made->context.broker = broker;
    made->context.sandbox = NO_NAMESPACE;
    made->context.loop.fd = made->routing = made->statistics = -1;
    made->context.journal = net_journal_open(hooks);
    made->relay = relay_open(&made->context);
    made->wake = (struct source){-1, clear_wake, made};
    made->attachment = &attachment;
    pthread_mutex_init(&made->lock, NULL);
    pthread_cond_init(&made->progress, NULL);
    int result = net_thread_start(&made->thread, run_thread, made, error);
    if (result == 0) {
        pthread_mutex_lock(&made->lock);
        while (made->attachment)
            pthread_cond_wait(&made->progress, &made->lock);
        pthread_mutex_unlock(&made->lock);
        if ((result = attachment.result) < 0)
            pthread_join(made->thread, NULL);
    }
    if (result < 0)
        net_free(made);
    else
        *net = made;
    return result;
}

const struct dialer *net_dialer(const struct net *net)
{
    return net->dialer ? dialer_for_commands(net->dialer) : NULL;
}

uint64_t net_mark(struct net *net)
{
    return net_journal_mark(net->context.journal);
}

void net_notes(struct net *net, uint64_t mark, struct strv *notes)
{
    pthread_mutex_lock(&net->lock);
    uint64_t request = request_catch_up(net);
    unsigned long long unroutable = count_unroutable(net);
    if (unroutable > net->unroutable) {
        net->unroutable = unroutable;
        net_journal_report_unroutable(net->context.journal, net->context.config->open);
    }
    while (net->served < request)
        pthread_cond_wait(&net->progress, &net->lock);
    pthread_mutex_unlock(&net->lock);
    net_journal_notes(net->context.journal, mark, notes);
}

int net_allow_host(struct net *net, const char *text, struct error *error)
{
    AUTO_NET_CONFIG struct net_config scratch = {0};
    int result = net_config_allow_host(&scratch, text, error);
    if (result < 0)
        return result;
    pthread_mutex_lock(&net->lock);
    strv_add(&net->allowed, text);
    for (uint64_t request = request_catch_up(net); net->served < request;)
        pthread_cond_wait(&net->progress, &net->lock);
    pthread_mutex_unlock(&net->lock);
    return 0;
}

bool net_has_fatal_error(struct net *net)
{
    return uplink_has_fatal_error(net->uplink) || gate_has_fatal_error(net->context.gate);
}

void net_close(struct net *net)
{
    if (!net)
        return;
    pthread_mutex_lock(&net->lock);
    net->closing = true;
    request_catch_up(net);
    pthread_mutex_unlock(&net->lock);
    pthread_join(net->thread, NULL);
    net_free(net);
}
