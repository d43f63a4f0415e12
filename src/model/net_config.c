#include "model/net_config.h"

#include <ctype.h>
#include <errno.h>
#include <sodium.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"

#define LABEL_LENGTH_MAX 63
#define FIRST_USER_PORT 1024

bool ports_have(const struct ports *ports, uint16_t port)
{
    for (size_t i = 0; i < ports->count; i++)
        if (ports->items[i] == port)
            return true;
    return false;
}

void ports_add(struct ports *ports, uint16_t port)
{
    if (ports_have(ports, port))
        return;
    ports->items = xresize(ports->items, ports->count + 1, sizeof port);
    ports->items[ports->count++] = port;
}

/* 0 unless the text is a port number. */
static uint16_t port_parse(const char *text)
{
    size_t digits = strspn(text, "0123456789");
    unsigned long port = text[digits] || digits > 5 ? 0 : strtoul(text, NULL, 10);
    return port > UINT16_MAX ? 0 : (uint16_t)port;
}

bool host_name_parse(const char *bytes, size_t length, struct host_name *name)
{
    struct host_name made = {""};
    struct address address;
    size_t label = 0;
    if (length && bytes[length - 1] == '.')
        length--;
    if (length > NAME_LENGTH_MAX)
        return false;
    for (size_t i = 0; i < length; i++) {
        char byte = bytes[i] >= 'A' && bytes[i] <= 'Z' ? bytes[i] - 'A' + 'a' : bytes[i];
        bool plain = (byte >= 'a' && byte <= 'z') || (byte >= '0' && byte <= '9') || byte == '_';
        if (byte == '.' ? !label : !plain && (byte != '-' || !label))
            return false;
        label = byte == '.' ? 0 : label + 1;
        if (label > LABEL_LENGTH_MAX)
            return false;
        made.text[i] = byte;
    }
    if (!label || strspn(made.text + length - label, "0123456789") == label ||
        address_parse(made.text, &address))
        return false;
    *name = made;
    return true;
}

bool host_name_is_local(const struct host_name *name)
{
    return text_equal(name->text, "localhost") || text_ends_with(name->text, ".localhost");
}

static int refuse_host(const char *text, const char *name, struct error *error)
{
    static const char step[] = "read host";
    AUTO_FREE char *shown = text_visible(text);
    struct address address;
    if (address_parse(text, &address) || address_parse(name, &address)) {
        (void)error_set(error, EINVAL, step, "'%s' is an address that cannot be used here", shown);
        return error_remedy(
            error, "Give the host's name. --allow-host also takes another machine's IPv4 address, and "
                   "--host-port reaches a port on this one");
    }
    (void)error_set(error, EINVAL, step, "'%s' is not a host name", shown);
    if (text_equal(name, "*"))
        return error_remedy(error, "Use --open-network to allow every public host");
    return error_remedy(error, "Write NAME, NAME:PORT or *.NAME, in ASCII, with no scheme or path");
}

int net_config_allow_host(struct net_config *config, const char *text, struct error *error)
{
    const char *colon = strrchr(text, ':');
    AUTO_FREE char *pattern = colon ? xstrndup(text, (size_t)(colon - text)) : xstrdup(text);
    const char *beneath = text_after(pattern, "*."), *name = beneath ? beneath : pattern;
    struct host_rule rule = {.wildcard = beneath != NULL};
    if (strchr(text, '/') || !host_name_parse(name, strlen(name), &rule.name))
        return refuse_host(text, pattern, error);
    if (colon && !(rule.port = port_parse(colon + 1)))
        return error_set(error, EINVAL, "read host", "the port of '%s' is not a number from 1 to 65535",
                         pattern);
    if (host_name_is_local(&rule.name)) {
        (void)error_set(error, EINVAL, "read host", "'%s' is the sandbox's own loopback", pattern);
        return error_remedy(error, "Use --host-port PORT to reach a port on this machine");
    }
    config->hosts = xresize(config->hosts, config->host_count + 1, sizeof rule);
    config->hosts[config->host_count++] = rule;
    return 0;
}

int net_config_allow_destination(struct net_config *config, const char *text, struct error *error)
{
    /* This machine, the gate's own range, and multicast and above. */
    static const struct range unfit[] = {{ADDRESS_IPV4(0, 0, 0, 0), IPV4_PREFIX + 8},
                                         {ADDRESS_IPV4(127, 0, 0, 0), IPV4_PREFIX + 8},
                                         {ADDRESS_IPV4(198, 18, 0, 0), IPV4_PREFIX + 15},
                                         {ADDRESS_IPV4(224, 0, 0, 0), IPV4_PREFIX + 3}};
    const char *colon = strchrnul(text, ':');
    AUTO_FREE char *written = xstrndup(text, (size_t)(colon - text));
    struct address_rule rule = {.port = *colon ? port_parse(colon + 1) : 0};
    if (!address_parse(written, &rule.address) || !text_equal(address_format(&rule.address).text, written))
        return net_config_allow_host(config, text, error);
    for (size_t i = 0; i < COUNT(unfit); i++)
        if (range_has(&unfit[i], &rule.address))
            return refuse_host(text, written, error);
    if (*colon && !rule.port)
        return error_set(error, EINVAL, "read host", "the port of '%s' is not a number from 1 to 65535",
                         written);
    config->direct = xresize(config->direct, config->direct_count + 1, sizeof rule);
    config->direct[config->direct_count++] = rule;
    return 0;
}

int net_config_allow_address(struct net_config *config, const char *text, struct error *error)
{
    struct range range;
    int result = range_parse(text, &range, error);
    if (result == 0)
        ranges_add(&config->addresses, range);
    return result;
}

static int add_forward(struct ports *ports, const struct ports *opposite, const char *text,
                       struct error *error)
{
    AUTO_FREE char *shown = text_visible(text);
    uint16_t port = port_parse(text);
    if (!port)
        return error_set(error, EINVAL, "read port", "'%s' is not a number from 1 to 65535", shown);
    if (ports_have(opposite, port))
        return error_set(error, EINVAL, "read port", "%u is given to both --publish and --host-port", port);
    ports_add(ports, port);
    return 0;
}

int net_config_publish(struct net_config *config, const char *text, struct error *error)
{
    uint16_t port = port_parse(text);
    if (port && port < FIRST_USER_PORT) {
        (void)error_set(error, EINVAL, "read port", "no command in a sandbox can listen on port %u", port);
        return error_remedy(error, "Serve on a port from %d up", FIRST_USER_PORT);
    }
    return add_forward(&config->publish, &config->host_ports, text, error);
}

int net_config_host_port(struct net_config *config, const char *text, struct error *error)
{
    return add_forward(&config->host_ports, &config->publish, text, error);
}

/* The percent-encoded part of a URL before its '@', in base64. */
static char *encode_credentials(const char *text, size_t length)
{
    AUTO_BUF struct buf plain = {0};
    for (size_t i = 0; i < length; i++) {
        unsigned char byte = (unsigned char)text[i];
        if (byte == '%' && i + 2 < length && isxdigit((unsigned char)text[i + 1]) &&
            isxdigit((unsigned char)text[i + 2])) {
            byte = (unsigned char)strtoul((char[]){text[i + 1], text[i + 2], 0}, NULL, 16);
            i += 2;
        }
        buf_add_char(&plain, (char)byte);
    }
    if (!memchr(text, ':', length))
        buf_add_char(&plain, ':');
    size_t size = sodium_base64_encoded_len(plain.length, sodium_base64_VARIANT_ORIGINAL);
    return sodium_bin2base64(xalloc(size), size, (const unsigned char *)plain.data, plain.length,
                             sodium_base64_VARIANT_ORIGINAL);
}

int net_config_proxy(struct net_config *config, const char *text, struct error *error)
{
    const char *start = text_after(text, "http://") ? text_after(text, "http://") : text;
    const char *at = strrchr(start, '@');
    AUTO_FREE char *host = xstrdup(at ? at + 1 : start);
    if (text_ends_with(host, "/"))
        host[strlen(host) - 1] = 0;
    char *colon = text_ends_with(host, "]") ? NULL : strrchr(host, ':');
    uint16_t port = colon ? port_parse(colon + 1) : PORT_HTTP;
    if (colon)
        *colon = 0;
    struct address address;
    struct host_name name;
    bool literal = address_parse(host, &address);
    if (strstr(start, "://") || !port || !(literal || host_name_parse(host, strlen(host), &name)))
        return error_set(error, EINVAL, "read proxy", "the proxy is not http://[USER:PASSWORD@]HOST[:PORT]");
    free(config->proxy.host);
    free(config->proxy.credentials);
    config->proxy = (struct proxy){
        .host = literal ? xstrdup(address_format(&address).text) : xstrdup(name.text),
        .port = port,
        .credentials = at ? encode_credentials(start, (size_t)(at - start)) : NULL,
    };
    return 0;
}

const struct proxy *net_config_proxy_for(const struct net_config *config, const char *host, uint16_t port)
{
    AUTO_FREE char *list = xstrdup(config->proxy_exceptions ?: "");
    char *rest;
    size_t length = strlen(host);
    for (char *entry = strtok_r(list, ", ", &rest); entry; entry = strtok_r(NULL, ", ", &rest)) {
        const char *name = strsep(&entry, ":"), *domain = name + strspn(name, "*.");
        size_t suffix = strlen(domain);
        bool matches = text_equal(name, "*") ||
                       (suffix && suffix <= length && strcasecmp(host + length - suffix, domain) == 0 &&
                        (suffix == length || host[length - suffix - 1] == '.'));
        if (matches && (!entry || port_parse(entry) == port))
            return NULL;
    }
    return config->proxy.host ? &config->proxy : NULL;
}

void net_config_free(struct net_config *config)
{
    free(config->hosts);
    free(config->direct);
    free(config->addresses.items);
    free(config->publish.items);
    free(config->host_ports.items);
    free(config->proxy.host);
    free(config->proxy.credentials);
    *config = (struct net_config){0};
}

static bool rule_matches(const struct host_rule *rule, const char *name)
{
    size_t length = strlen(name), suffix = strlen(rule->name.text);
    if (!rule->wildcard)
        return text_equal(name, rule->name.text);
    return length > suffix && name[length - suffix - 1] == '.' && text_ends_with(name, rule->name.text);
}

void net_config_ports(const struct net_config *config, const struct host_name *name, struct ports *ports)
{
    for (size_t i = 0; i < config->host_count; i++) {
        const struct host_rule *rule = &config->hosts[i];
        if (!rule_matches(rule, name->text))
            continue;
        ports_add(ports, rule->port ? rule->port : PORT_HTTP);
        ports_add(ports, rule->port ? rule->port : PORT_HTTPS);
    }
}

bool net_config_lists(const struct net_config *config, const char *name, uint16_t port)
{
    struct host_name parsed;
    struct ports ports = {0};
    if (host_name_parse(name, strlen(name), &parsed))
        net_config_ports(config, &parsed, &ports);
    bool listed = ports_have(&ports, port);
    free(ports.items);
    return listed;
}

bool net_config_has_user_port(const struct net_config *config)
{
    for (size_t i = 0; i < config->host_count; i++)
        if (config->hosts[i].port >= FIRST_USER_PORT)
            return true;
    for (size_t i = 0; i < config->direct_count; i++)
        if (config->direct[i].port >= FIRST_USER_PORT)
            return true;
    return false;
}

char *host_flag(const char *name, uint16_t port)
{
    if (port == PORT_HTTP || port == PORT_HTTPS)
        return xformat("--allow-host %s", name);
    return xformat("--allow-host %s:%u", name, port);
}
