/* Listeners are made when a name is first looked up, for its own address and ports alone. Start-up pays for
 * none, and every other address and port is refused by the kernel. The gate reads those attempts from a raw
 * socket, so that they can be reported.
 *
 * Any listener keeps a server in the same namespace from binding its port on all addresses. Commands cannot
 * bind ports below 1024 anyway, so as long as only those are allowed, the listeners live in the sandbox's
 * namespace. Otherwise they live in a second one, behind a veth pair. */
#include "net/gate/names.h"

#include <errno.h>
#include <linux/filter.h>
#include <netinet/ip.h>
#include <string.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/text.h"
#include "net/gate/gate.h"
#include "net/netlink.h"

#define NAMES_MAX 512
#define PAIR_MTU 65535
/* They must differ, or the kernel takes up to a second to notice that the pair is up. */
#define NEAR_LINK 100
#define FAR_LINK 101

/* All from the range that is set aside for benchmarks, which no real host has. */
static const struct range name_range = {ADDRESS_IPV4(198, 19, 0, 0), IPV4_PREFIX + 16};
static const struct range whole_range = {ADDRESS_IPV4(198, 18, 0, 1), IPV4_PREFIX + 15};
static const struct range near_end = {ADDRESS_IPV4(198, 18, 0, 1), IPV4_PREFIX + 30};
static const struct range far_end = {ADDRESS_IPV4(198, 18, 0, 2), IPV4_PREFIX + 30};
static const struct range far_loopback = {ADDRESS_IPV4(198, 19, 0, 1), IPV4_PREFIX + 16};

struct name_entry {
    struct host_name name;
    struct address address;
    struct ports ports;
    uint64_t used;
};

struct names {
    struct net_context *context;
    struct net_relay *relay;
    struct namespace far;
    const struct namespace *home; /* of the listeners */
    bool is_watched;
    struct name_entry *entries;
    size_t count;
    uint64_t uses;
    uint16_t last_number;
};

static struct name_entry *find_address(const struct names *names, const struct address *address)
{
    for (size_t i = 0; i < names->count; i++)
        if (memcmp(&names->entries[i].address, address, sizeof *address) == 0)
            return &names->entries[i];
    return NULL;
}

bool names_note_attempt(struct names *names, uint32_t ipv4, uint16_t port)
{
    struct address address = name_range.first;
    memcpy(address.bytes + IPV4_PREFIX / 8, &ipv4, sizeof ipv4);
    struct name_entry *entry = find_address(names, &address);
    if (!entry)
        return false;
    entry->used = ++names->uses;
    if (ports_have(&entry->ports, port))
        return true;
    AUTO_FREE char *flag = host_flag(entry->name.text, port);
    net_journal_report(names->context->journal, EVENT_REFUSED, (struct destination){entry->name.text, port},
                       "The connection to %s:%u was refused: that port is not allowed. %s would allow it.",
                       entry->name.text, port, flag);
    return true;
}

static int watch_attempts(struct names *names, struct error *error)
{
    enum {
        FLAGS_OFFSET = 13,
        SYN = 0x02,
        ACK = 0x10,
        KEPT = 128
    };
    /* Keeps the first packet of each connection to the names' range. */
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_H | BPF_ABS, offsetof(struct ip, ip_dst)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, name_range.first.bytes[12] << 8 | name_range.first.bytes[13], 0,
                 5),
        BPF_STMT(BPF_LDX | BPF_B | BPF_MSH, 0),
        BPF_STMT(BPF_LD | BPF_B | BPF_IND, FLAGS_OFFSET),
        BPF_STMT(BPF_ALU | BPF_AND | BPF_K, SYN | ACK),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYN, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, KEPT),
        BPF_STMT(BPF_RET | BPF_K, 0),
    };
    const struct sock_fprog filter = {COUNT(steps), steps};
    struct opening raw = {.family = AF_INET, .type = SOCK_RAW, .protocol = IPPROTO_TCP};
    int result = namespace_open(names->home, &raw, 1, error);
    if (result < 0)
        return result;
    AUTO_CLOSE int socket = raw.fd;
    if (setsockopt(socket, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof filter) < 0)
        return error_system(error, "attach network", "cannot filter a raw socket");
    gate_send(names->context->gate, &(struct gate_command){COMMAND_WATCH}, fd_take(&socket), -1);
    names->is_watched = true;
    return 0;
}

/* An address returns only after all others were used, long after any client has forgotten it. */
static struct address next_address(struct names *names)
{
    struct address address = name_range.first;
    do {
        names->last_number++;
        address.bytes[14] = names->last_number >> 8;
        address.bytes[15] = names->last_number & 0xff;
    } while (address.bytes[15] == 0 || address.bytes[15] == 255 || find_address(names, &address));
    return address;
}

static void forget_least_used(struct names *names)
{
    struct name_entry *least = names->entries;
    for (size_t i = 1; i < names->count; i++)
        if (names->entries[i].used < least->used)
            least = &names->entries[i];
    relay_forget(names->relay, &least->name);
    free(least->ports.items);
    *least = names->entries[--names->count];
}

/* On those of the ports that the entry does not have yet. */
static int listen_for(struct names *names, enum target_kind kind, struct name_entry *entry,
                      const struct ports *ports, struct error *error)
{
    AUTO_FREE struct opening *sockets = xalloc(ports->count * sizeof *sockets);
    AUTO_FREE uint16_t *missing = xalloc(ports->count * sizeof *missing);
    size_t count = 0;
    for (size_t i = 0; i < ports->count; i++) {
        sockets[i] = (struct opening){.family = AF_INET, .type = SOCK_STREAM, .fd = -1};
        if (!ports_have(&entry->ports, ports->items[i]))
            missing[count++] = ports->items[i];
    }
    int result = count && !names->context->config->without_namespaces
                     ? namespace_open(names->home, sockets, count, error)
                     : 0;
    for (size_t i = 0; i < count; i++) {
        const struct target target = {kind, entry->name, missing[i]};
        if (result == 0)
            result = relay_listen(names->relay, fd_take(&sockets[i].fd), &entry->address, &target, error);
        fd_close(&sockets[i].fd);
        ports_add(&entry->ports, missing[i]);
    }
    if (result < 0) {
        relay_forget(names->relay, &entry->name);
        free(entry->ports.items);
        entry->ports = (struct ports){0};
    }
    return result;
}

int names_admit(struct names *names, const struct host_name *name, const struct ports *ports,
                struct address *address, struct error *error)
{
    for (size_t i = 0; i < names->count; i++)
        if (text_equal(names->entries[i].name.text, name->text)) {
            names->entries[i].used = ++names->uses;
            *address = names->entries[i].address;
            return listen_for(names, TARGET_NAME, &names->entries[i], ports, error);
        }
    while (names->count == NAMES_MAX || (names->count && !relay_has_room(names->relay, ports->count)))
        forget_least_used(names);
    struct name_entry entry = {.name = *name, .address = next_address(names), .used = ++names->uses};
    int result = names->is_watched ? 0 : watch_attempts(names, error);
    if (result < 0 || (result = listen_for(names, TARGET_NAME, &entry, ports, error)) < 0)
        return result;
    names->entries = xresize(names->entries, names->count + 1, sizeof entry);
    names->entries[names->count++] = entry;
    *address = entry.address;
    return 0;
}

/* Makes the allowed addresses local to the listeners' namespace. */
static void add_direct_addresses(const struct net_config *config, struct netlink *home)
{
    for (size_t i = 0; i < config->direct_count; i++) {
        bool is_new = true;
        for (size_t j = 0; j < i; j++)
            is_new &=
                memcmp(&config->direct[i].address, &config->direct[j].address, sizeof(struct address)) != 0;
        if (is_new)
            netlink_add_address(home, LOOPBACK_LINK,
                                &(struct range){config->direct[i].address, IPV4_PREFIX + 32});
    }
}

static int listen_directly(struct names *names, struct error *error)
{
    const struct net_config *config = names->context->config;
    const struct address_rule *end = config->direct + config->direct_count;
    int result = 0;
    for (const struct address_rule *rule = config->direct; result == 0 && rule < end; rule++) {
        struct name_entry entry = {.address = rule->address};
        struct ports ports = {0};
        bool is_first = true;
        for (const struct address_rule *other = config->direct; other < end; other++) {
            if (memcmp(&other->address, &rule->address, sizeof rule->address) != 0)
                continue;
            is_first &= other >= rule;
            ports_add(&ports, other->port ?: PORT_HTTP);
            ports_add(&ports, other->port ?: PORT_HTTPS);
        }
        stpcpy(entry.name.text, address_format(&rule->address).text);
        result = is_first ? listen_for(names, TARGET_ADDRESS, &entry, &ports, error) : 0;
        free(entry.ports.items);
        free(ports.items);
    }
    return result;
}

static int build_far_side(struct names *names, struct netlink *near, struct error *error)
{
    struct opening routing = NETLINK_OPENING;
    int result = namespace_create(&names->context->sandbox, &names->far, error);
    if (result < 0 || (result = namespace_open(&names->far, &routing, 1, error)) < 0)
        return result;
    struct netlink far = {.fd = routing.fd};
    names->home = &names->far;
    netlink_add_pair(near, NEAR_LINK, FAR_LINK, names->far.net, PAIR_MTU);
    netlink_raise_link(near, NEAR_LINK);
    netlink_add_address(near, NEAR_LINK, &near_end);
    netlink_add_route(near, &name_range, NEAR_LINK, &far_end.first);
    netlink_raise_link(&far, FAR_LINK);
    netlink_raise_link(&far, LOOPBACK_LINK);
    netlink_add_address(&far, FAR_LINK, &far_end);
    netlink_add_address(&far, LOOPBACK_LINK, &far_loopback);
    add_direct_addresses(names->context->config, &far);
    for (size_t i = 0; i < names->context->config->direct_count; i++)
        netlink_add_route(near, &(struct range){names->context->config->direct[i].address, IPV4_PREFIX + 32},
                          NEAR_LINK, &far_end.first);
    fd_close(&far.fd);
    if (far.result == 0)
        netlink_await_link(near, NEAR_LINK);
    result = netlink_finish(near->result < 0 ? near : &far, error);
    if (result == -EOPNOTSUPP)
        return error_remedy(error,
                            "Allowing a port above 1023 needs the kernel's veth module: modprobe veth");
    return result;
}

int names_open(struct net_context *context, struct net_relay *relay, int routing, struct names **names,
               struct error *error)
{
    struct names *made = xalloc(sizeof *made);
    struct netlink near = {.fd = routing};
    int result;
    *made = (struct names){context, relay, NO_NAMESPACE, &context->sandbox};
    if (context->config->without_namespaces) {
        made->is_watched = true; /* by the mediator */
        result = 0;
    } else if (net_config_has_user_port(context->config)) {
        result = build_far_side(made, &near, error);
    } else {
        netlink_add_address(&near, LOOPBACK_LINK, &whole_range);
        add_direct_addresses(context->config, &near);
        result = netlink_finish(&near, error);
    }
    if (result == 0 && context->config->direct_count)
        result = listen_directly(made, error);
    if (result < 0)
        names_close(made);
    else
        *names = made;
    return result;
}

void names_close(struct names *names)
{
    if (!names)
        return;
    namespace_close(&names->far);
    for (size_t i = 0; i < names->count; i++)
        free(names->entries[i].ports.items);
    free(names->entries);
    free(names);
}
