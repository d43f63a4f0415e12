#include "net/forward.h"

#include <errno.h>

#include "base/alloc.h"
#include "base/text.h"
#include "net/broker/broker.h"

static int listen_on(const struct net_context *context, struct net_relay *relay,
                     const struct address *address, const struct target *target, struct error *error)
{
    struct opening opening = {.family = address_is_ipv4(address) ? AF_INET : AF_INET6, .type = SOCK_STREAM};
    int result = 0;
    /* The commands' loopback is then the host's, so a port needs no publishing. */
    if (context->config->without_namespaces)
        return target->kind == TARGET_PUBLISHED ? 0 : relay_listen(relay, -1, address, target, error);
    if (target->kind != TARGET_PUBLISHED)
        result = namespace_open(&context->sandbox, &opening, 1, error);
    else if ((opening.fd = socket(opening.family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)) < 0)
        result = error_system(error, "attach network", "cannot make a socket");
    return result < 0 ? result : relay_listen(relay, opening.fd, address, target, error);
}

/* Clients take "localhost" for either family. */
static int forward(const struct net_context *context, struct net_relay *relay, enum target_kind kind,
                   uint16_t port, struct error *error)
{
    static const struct address ipv4 = ADDRESS_IPV4(127, 0, 0, 1), ipv6 = {.bytes = {[15] = 1}};
    const struct target target = {kind, {"localhost"}, port};
    struct error failure;
    int result = listen_on(context, relay, &ipv4, &target, &failure);
    if (result == 0) {
        result = listen_on(context, relay, &ipv6, &target, &failure);
        bool without_ipv6 = result == -EAFNOSUPPORT || result == -EADDRNOTAVAIL;
        if (result == 0 || without_ipv6)
            return 0;
    }
    *error = failure;
    if (result != -EADDRINUSE && result != -EACCES)
        return result;
    return error_remedy(error, "Give %s another port",
                        kind == TARGET_PUBLISHED ? "--publish" : "--host-port");
}

/* Each host has the address of its first binding. False for a later one, and for the loopback. */
static bool find_address(const struct broker_config *bound, size_t index, struct address *address)
{
    if (text_equal(bound->bindings[index].host.text, LOOPBACK_NAME))
        return false;
    for (size_t i = 0; i < index; i++)
        if (text_equal(bound->bindings[i].host.text, bound->bindings[index].host.text))
            return false;
    *address = (struct address)ADDRESS_IPV4(127, 19, 0, (uint8_t)(index + 1));
    return true;
}

void forward_add_names(const struct broker_config *bound, struct buf *lines)
{
    struct address address;
    for (size_t i = 0; i < bound->binding_count; i++)
        if (find_address(bound, i, &address))
            buf_format(lines, "%s %s\n", address_format(&address).text, bound->bindings[i].host.text);
}

static int forward_name(const struct net_context *context, struct net_relay *relay,
                        const struct host_name *name, const struct address *address, struct error *error)
{
    struct ports ports = {0};
    int result = 0;
    ports_add(&ports, PORT_SSH);
    ports_add(&ports, PORT_HTTP);
    ports_add(&ports, PORT_HTTPS);
    net_config_ports(context->config, name, &ports);
    for (size_t i = 0; i < ports.count && result == 0; i++)
        result =
            listen_on(context, relay, address, &(struct target){TARGET_NAME, *name, ports.items[i]}, error);
    free(ports.items);
    return result;
}

int forward_ports(const struct net_context *context, struct net_relay *relay, struct error *error)
{
    const struct net_config *config = context->config;
    int result = 0;
    for (size_t i = 0; i < config->publish.count && result == 0; i++)
        result = forward(context, relay, TARGET_PUBLISHED, config->publish.items[i], error);
    for (size_t i = 0; i < config->host_ports.count && result == 0; i++)
        result = forward(context, relay, TARGET_HOST_PORT, config->host_ports.items[i], error);
    const struct broker_config *bound = broker_config(context->broker);
    struct address address;
    for (size_t i = 0; config->open && i < bound->binding_count && result == 0; i++)
        if (find_address(bound, i, &address))
            result = forward_name(context, relay, &bound->bindings[i].host, &address, error);
    return result;
}
