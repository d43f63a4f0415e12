/* Everything is set up on the caller's thread, so that a failure is known before any command is released.
 * From then on one thread owns it all. Callers reach that thread in one way: they ask it to catch up, and
 * wait. */
#include "net/net.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "net/forward.h"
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
#define GRACE_PAUSE (2 * MILLISECOND)

struct net {
    struct net_context context;
    struct relay *relay;
    struct resolver *resolver;
    struct uplink *uplink;
    int routing, statistics;
    struct source wake;
    pthread_t thread;
    bool running;

    pthread_mutex_t lock; /* over all that follows */
    pthread_cond_t caught_up;
    uint64_t requested, served;
    int64_t requested_at;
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

static bool is_behind(const struct net *net, bool closing, int64_t requested_at)
{
    int64_t now = clock_now();
    if (!closing)
        return now < requested_at + NOTE_GRACE && relay_is_dialling(net->relay, now - NOTE_GRACE);
    return now < requested_at + DELIVERY_GRACE &&
           (relay_is_dialling(net->relay, now - DIAL_GRACE) || relay_has_backlog(net->relay));
}

static void *serve(void *argument)
{
    struct net *net = argument;
    bool behind = false;
    for (;;) {
        pthread_mutex_lock(&net->lock);
        uint64_t request = net->requested;
        int64_t requested_at = net->requested_at;
        bool closing = net->closing, wanted = request != net->served;
        pthread_mutex_unlock(&net->lock);

        /* A turn that began after the request has seen all that came before it. */
        int64_t next_tick = relay_tick(net->relay);
        loop_turn(&net->context.loop, wanted ? clock_now() + (behind ? GRACE_PAUSE : -1) : next_tick);
        behind = wanted && is_behind(net, closing, requested_at);
        if (!wanted || behind)
            continue;
        if (closing)
            return NULL;
        pthread_mutex_lock(&net->lock);
        net->served = request;
        pthread_cond_broadcast(&net->caught_up);
        pthread_mutex_unlock(&net->lock);
    }
}

/* With the lock held. */
static uint64_t request_catch_up(struct net *net)
{
    net->requested_at = clock_now();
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

static int attach(struct net *net, const struct net_hooks *hooks, const struct strv *writable,
                  int namespace_fd, struct error *error)
{
    int result = namespace_pin(namespace_fd, &net->context.sandbox, error);
    if (result < 0 || (result = loop_open(&net->context.loop, error)) < 0)
        return result;
    net->wake.fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if ((result = loop_add(&net->context.loop, &net->wake, EPOLLIN, error)) < 0 ||
        (result = forward_ports(&net->context, net->relay, error)) < 0 ||
        (result = attach_backend(net, hooks, writable, error)) < 0)
        return result;
    result = net_thread_start(&net->thread, serve, net, error);
    net->running = result == 0;
    return result;
}

int net_attach(const struct net_config *config, const struct net_hooks *hooks, const struct strv *writable,
               int namespace_fd, struct net **net, struct error *error)
{
    struct net *made = xalloc(sizeof *made);
    made->context.config = config;
    made->context.sandbox = NO_NAMESPACE;
    made->context.loop.fd = made->routing = made->statistics = -1;
    made->context.journal = net_journal_open(hooks);
    made->relay = relay_open(&made->context);
    made->wake = (struct source){-1, clear_wake, made};
    pthread_mutex_init(&made->lock, NULL);
    pthread_cond_init(&made->caught_up, NULL);
    int result = attach(made, hooks, writable, namespace_fd, error);
    if (result < 0)
        net_close(made);
    else
        *net = made;
    return result;
}

uint64_t net_mark(struct net *net)
{
    return net_journal_mark(net->context.journal);
}

static void report_unroutable(const struct net *net)
{
    net_journal_report(
        net->context.journal, EVENT_REFUSED, (struct destination){0}, "%s",
        net->context.config->open
            ? "Traffic to an address that is not public was refused. --allow-address CIDR would allow "
              "it, or --host-port PORT for a port on this machine."
            : "Traffic to a raw IP address was refused. Use the host's name with --allow-host NAME, or "
              "--open-network.");
}

void net_notes(struct net *net, uint64_t mark, struct strv *notes)
{
    pthread_mutex_lock(&net->lock);
    uint64_t request = request_catch_up(net);
    unsigned long long unroutable = count_unroutable(net);
    if (unroutable > net->unroutable) {
        net->unroutable = unroutable;
        report_unroutable(net);
    }
    while (net->served < request)
        pthread_cond_wait(&net->caught_up, &net->lock);
    pthread_mutex_unlock(&net->lock);
    net_journal_notes(net->context.journal, mark, notes);
}

bool net_has_fatal_error(struct net *net)
{
    return uplink_has_fatal_error(net->uplink);
}

void net_close(struct net *net)
{
    if (!net)
        return;
    int64_t deadline = clock_now() + (net->running ? DELIVERY_GRACE : 0);
    if (net->running) {
        pthread_mutex_lock(&net->lock);
        net->closing = true;
        request_catch_up(net);
        pthread_mutex_unlock(&net->lock);
        pthread_join(net->thread, NULL);
    }
    resolver_close(net->resolver);
    relay_close(net->relay);
    uplink_close(net->uplink, deadline);
    net_journal_close(net->context.journal);
    fd_close(&net->wake.fd);
    fd_close(&net->routing);
    fd_close(&net->statistics);
    fd_close(&net->context.loop.fd);
    namespace_close(&net->context.sandbox);
    pthread_cond_destroy(&net->caught_up);
    pthread_mutex_destroy(&net->lock);
    free(net);
}
