/* Each backend is attached to a scratch namespace, and made to answer a socket there. */
#include "net/net.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "net/gate/resolver.h"
#include "net/namespace.h"
#include "net/netlink.h"

#define PATIENCE (10 * SECOND)

static const char step[] = "test network";
static const struct address loopback = ADDRESS_IPV4(127, 0, 0, 1);
static const char query[] = "\0\1\1\0\0\1\0\0\0\0\0\0\6doctor\7invalid\0\0\1\0\1";

struct net_trial {
    struct namespace namespace;
    struct net_config config;
    struct net *net;
};

static int attach(struct net_trial *trial, const struct strv *writable, struct error *error)
{
    static const struct net_hooks no_hooks = {0};
    struct opening routing = NETLINK_OPENING;
    int result = namespace_create(NULL, &trial->namespace, error);
    if (result < 0 || (result = namespace_open(&trial->namespace, &routing, 1, error)) < 0)
        return result;
    struct netlink netlink = {.fd = routing.fd};
    netlink_raise_link(&netlink, LOOPBACK_LINK);
    fd_close(&routing.fd);
    if ((result = netlink_finish(&netlink, error)) < 0)
        return result;
    return net_attach(&trial->config, NULL, &no_hooks, writable, trial->namespace.net, &trial->net, error);
}

/* Returns a socket inside that is connected, or on its way. */
static int start_connecting(const struct net_trial *trial, int type, const struct address *address,
                            uint16_t port, struct error *error)
{
    struct opening opening = {.family = AF_INET, .type = type};
    union endpoint endpoint;
    socklen_t length = address_to_socket(address, port, &endpoint);
    int result = namespace_open(&trial->namespace, &opening, 1, error);
    if (result < 0)
        return result;
    AUTO_CLOSE int fd = opening.fd;
    if (connect(fd, &endpoint.any, length) < 0 && errno != EINPROGRESS)
        return error_system(error, step, "cannot connect to %s", address_format(address).text);
    return fd_take(&fd);
}

static bool becomes(int fd, short events)
{
    struct pollfd state = {.fd = fd, .events = events};
    return poll(&state, 1, clock_poll_timeout(clock_now() + PATIENCE)) > 0 && state.revents == events;
}

/* Returns the length of the answer. */
static int exchange(int fd, const void *question, size_t length, void *answer, size_t room,
                    struct error *error)
{
    ssize_t got = -1;
    if (becomes(fd, POLLOUT) && send(fd, question, length, MSG_NOSIGNAL) >= 0 && becomes(fd, POLLIN))
        got = recv(fd, answer, room, 0);
    return got > 0 ? (int)got : error_set(error, ETIMEDOUT, step, "the sandbox's network did not answer");
}

/* The name is looked up, but never connected to: that would send a query to the host's resolver. */
static int try_resolver(const struct net_trial *trial, struct address *address, struct error *error)
{
    uint8_t reply[2 * sizeof query];
    address_parse(GATE_RESOLVER, address);
    AUTO_CLOSE int fd = start_connecting(trial, SOCK_DGRAM, address, DNS_PORT, error);
    int length = fd < 0 ? fd : exchange(fd, query, sizeof query - 1, reply, sizeof reply, error);
    if (length < 0)
        return length;
    if ((size_t)length < sizeof query)
        return error_set(error, EPROTO, step, "the gate gave no address for an allowed name");
    memcpy(address->bytes + IPV4_PREFIX / 8, reply + length - 4, 4);
    return 0;
}

/* The kernel at the far end of the route refuses a port without a listener, which shows that it is reached.
 */
static int try_route(const struct net_trial *trial, const struct address *address, struct error *error)
{
    char byte;
    AUTO_CLOSE int fd = start_connecting(trial, SOCK_STREAM, address, 1, error);
    if (fd < 0)
        return fd == -ECONNREFUSED ? 0 : fd;
    if (!becomes(fd, POLLOUT) && recv(fd, &byte, 1, 0) < 0 && errno == ECONNREFUSED)
        return 0;
    return error_set(error, ETIMEDOUT, step, "the gate's addresses cannot be reached");
}

static int try_relay(const struct net_trial *trial, int listener, uint16_t port, struct error *error)
{
    char byte = 0;
    AUTO_CLOSE int client = start_connecting(trial, SOCK_STREAM, &loopback, port, error);
    if (client < 0)
        return client;
    AUTO_CLOSE int server = becomes(listener, POLLIN) ? accept4(listener, NULL, NULL, SOCK_CLOEXEC) : -1;
    if (server < 0 || send(server, &byte, 1, MSG_NOSIGNAL) < 0)
        return error_set(error, ETIMEDOUT, step, "the gate did not pass a connection on");
    int result = exchange(client, &byte, 1, &byte, 1, error);
    return result < 0 ? result : 0;
}

static int try_gate_with(struct net_trial *trial, const char *rule, const struct strv *writable,
                         struct error *error)
{
    union endpoint endpoint;
    struct address address;
    socklen_t length = address_to_socket(&loopback, 0, &endpoint);
    AUTO_CLOSE int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (listener < 0 || bind(listener, &endpoint.any, length) < 0 || listen(listener, 1) < 0 ||
        getsockname(listener, &endpoint.any, &length) < 0)
        return error_system(error, step, "cannot listen on the loopback");
    uint16_t port = ntohs(endpoint.ipv4.sin_port);
    ports_add(&trial->config.host_ports, port);
    int result = net_config_allow_host(&trial->config, rule, error);
    if (result < 0 || (result = attach(trial, writable, error)) < 0 ||
        (result = try_resolver(trial, &address, error)) < 0 ||
        (result = try_route(trial, &address, error)) < 0)
        return result;
    return try_relay(trial, listener, port, error);
}

static int try_gate(struct net_trial *trial, const struct strv *writable, struct error *error)
{
    return try_gate_with(trial, "doctor.invalid", writable, error);
}

static int try_user_ports(struct net_trial *trial, const struct strv *writable, struct error *error)
{
    return try_gate_with(trial, "doctor.invalid:8080", writable, error);
}

/* The socket pair stands for what the mediator would bring. */
static int try_dialer(struct net_trial *trial, const struct strv *writable, struct error *error)
{
    static const struct net_hooks no_hooks = {0};
    uint8_t reply[2 * sizeof query];
    int ends[2];
    trial->config.without_namespaces = true;
    int r = net_config_allow_host(&trial->config, "doctor.invalid", error);
    if (r < 0 || (r = net_attach(&trial->config, NULL, &no_hooks, writable, -1, &trial->net, error)) < 0)
        return r;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return error_system(error, step, "cannot make a socket pair");
    AUTO_CLOSE int own = ends[0];
    const struct dialer *dialer = net_dialer(trial->net);
    dialer->resolve(dialer->context, ends[1]);
    r = exchange(own, query, sizeof query - 1, reply, sizeof reply, error);
    return r < 0 ? r
           : (size_t)r < sizeof query
               ? error_set(error, EPROTO, step, "the gate gave no address for an allowed name")
               : 0;
}

/* Attaching includes a round trip to the helper. */
static int try_open(struct net_trial *trial, const struct strv *writable, struct error *error)
{
    trial->config.open = true;
    AUTO_STRV struct strv notes = {0};
    int result = attach(trial, writable, error);
    if (result == 0)
        net_notes(trial->net, 0, &notes);
    return notes.count ? error_set(error, ENOTSUP, step, "%s", notes.items[0]) : result;
}

void net_diagnose(const struct net_config *config, const struct strv *writable, struct health_report *report)
{
    bool gated = !config->open && (config->host_count || config->publish.count || config->host_ports.count);
    const struct {
        const char *name;
        int (*run)(struct net_trial *trial, const struct strv *writable, struct error *error);
        bool needed;
        const char *success;
    } checks[] = {
        {"gate", try_gate, gated, "resolved an allowed name and relayed a connection"},
        {"gate-high-ports", try_user_ports, gated && net_config_has_user_port(config),
         "ports above 1023 can be allowed"},
        {"open-network", try_open, config->open, "slirp4netns attached, confined itself and answered"},
        {"gate", try_dialer, gated, "resolved an allowed name"},
    };
    for (size_t i = 0; i < COUNT(checks); i++) {
        if ((checks[i].run == try_dialer) != config->without_namespaces)
            continue;
        struct net_trial trial = {.namespace = NO_NAMESPACE};
        struct error error = {0};
        if (checks[i].run(&trial, writable, &error) == 0)
            report->add(report, checks[i].name, HEALTH_OK, checks[i].success, NULL);
        else
            report->add(report, checks[i].name, checks[i].needed ? HEALTH_FAILED : HEALTH_NOTICE, error.cause,
                        error.remedy[0] ? error.remedy : NULL);
        net_close(trial.net);
        namespace_close(&trial.namespace);
        net_config_free(&trial.config);
    }
}
