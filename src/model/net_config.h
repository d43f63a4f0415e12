/* The network settings, parsed, and the questions that they answer. Pure functions.
 * Each net_config_* setter reads one value as the operator wrote it, and changes nothing on failure. */
#pragma once

#include "model/address.h"

#define NAME_LENGTH_MAX 253
#define PORT_HTTP 80
#define PORT_HTTPS 443

/* In lower case, without a final dot. */
struct host_name {
    char text[NAME_LENGTH_MAX + 1];
};

struct host_rule {
    struct host_name name;
    bool wildcard; /* every name beneath `name`, at any depth, but not `name` itself */
    uint16_t port; /* 0: 80 and 443 */
};

struct ports {
    uint16_t *items;
    size_t count;
};

struct proxy {
    char *host; /* a name or an address; NULL if there is no proxy */
    uint16_t port;
    char *credentials; /* USER:PASSWORD in base64, or NULL */
};

/* An IPv4 address that commands may connect to without a name. */
struct address_rule {
    struct address address;
    uint16_t port; /* 0: 80 and 443 */
};

/* A zeroed one allows nothing. */
struct net_config {
    struct host_rule *hosts;
    size_t host_count;
    struct address_rule *direct;
    size_t direct_count;
    struct ranges addresses;
    struct ports publish, host_ports;
    struct proxy proxy;
    const char *proxy_exceptions; /* as in NO_PROXY; not owned */
    bool ignores_a_proxy;
    bool open;
    bool without_namespaces; /* commands come through a dialer */
};

/* NAME[:PORT] or *.NAME[:PORT] */
MUST_CHECK int net_config_allow_host(struct net_config *config, const char *text, struct error *error);
/* The same, or ADDRESS[:PORT] */
MUST_CHECK int net_config_allow_destination(struct net_config *config, const char *text, struct error *error);
/* ADDRESS[/BITS] */
MUST_CHECK int net_config_allow_address(struct net_config *config, const char *text, struct error *error);
MUST_CHECK int net_config_publish(struct net_config *config, const char *text, struct error *error);
MUST_CHECK int net_config_host_port(struct net_config *config, const char *text, struct error *error);
/* [http://][USER:PASSWORD@]HOST[:PORT][/]. An error never quotes the text. */
MUST_CHECK int net_config_proxy(struct net_config *config, const char *text, struct error *error);
/* NULL if the connection is to be direct. */
const struct proxy *net_config_proxy_for(const struct net_config *config, const char *host, uint16_t port);
void net_config_free(struct net_config *config);
#define AUTO_NET_CONFIG AUTO(net_config_free)

/* False unless the bytes are a host name: labels of letters, digits, '-' and '_', and no address. */
bool host_name_parse(const char *bytes, size_t length, struct host_name *name);
/* Whether it is localhost, or beneath it. */
bool host_name_is_local(const struct host_name *name);
/* Whether the allow-list has this name, in any case, and port. `open` is not considered. */
bool net_config_lists(const struct net_config *config, const char *name, uint16_t port);
/* Adds every port that the allow-list has for the name. */
void net_config_ports(const struct net_config *config, const struct host_name *name, struct ports *ports);
/* Whether the allow-list has a port that a command could bind. */
bool net_config_has_user_port(const struct net_config *config);
/* The flag that allows this name and port, to be freed. */
char *host_flag(const char *name, uint16_t port);

bool ports_have(const struct ports *ports, uint16_t port);
/* Adds the port unless it is there. */
void ports_add(struct ports *ports, uint16_t port);
