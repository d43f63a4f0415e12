/* The helper confines itself only in a user namespace where it can become root, and the sandbox's has no
 * root. So it is attached to a scratch pair of namespaces, and the tap is then moved into the sandbox. That
 * also leaves a compromised helper without any privilege over the sandbox.
 *
 * The helper dials whatever it is sent, apart from the host's loopback. Two things keep other packets from
 * it: the sandbox's routes, which commands cannot change, and a filter on the tap that passes only frames for
 * the gateway. The second matters because a socket that is bound to the tap needs no route to send a
 * multicast. */
#include "net/slirp/uplink.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <net/if.h>
#include <netinet/ip_icmp.h>
#include <poll.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "net/lookup.h"
#include "net/netlink.h"
#include "net/slirp/slirp.h"

#define TAP_LINK 100
#define PING_TIME (10 * SECOND)
#define DRAIN_PAUSE_MILLISECONDS 2

/* Where the helper puts things within SLIRP_NETWORK. */
static const struct range own_end = {ADDRESS_IPV4(198, 18, 0, 100), 128};
static const struct range resolver = {ADDRESS_IPV4(198, 18, 0, 3), 128};
static const struct address gateway = ADDRESS_IPV4(198, 18, 0, 2);
static const uint8_t gateway_mac[MAC_LENGTH] = {0x52, 0x55, 198, 18, 0, 2};

static const struct range everything = {ADDRESS_IPV4(0, 0, 0, 0), IPV4_PREFIX};
/* These mean something else inside than outside, so no setting routes them out. */
static const struct range never_routed[] = {
    {ADDRESS_IPV4(0, 0, 0, 0), IPV4_PREFIX + 8},
    {ADDRESS_IPV4(127, 0, 0, 0), IPV4_PREFIX + 8},
    {ADDRESS_IPV4(198, 18, 0, 0), IPV4_PREFIX + 24},
};

struct uplink {
    struct net_context *context;
    int routing;
    struct slirp slirp;
    struct source death; /* borrows the pidfd */
    atomic_bool has_fatal_error;
};

static int make_tap(const struct namespace *scratch, int *routing, struct error *error)
{
    struct opening opened[] = {{.path = "/dev/net/tun", .flags = O_RDWR}, NETLINK_OPENING};
    if (namespace_open(scratch, opened, COUNT(opened), error) < 0)
        return error_remedy(error,
                            "The open network needs a /dev/net/tun that this user can open (mode 0666; "
                            "in a container, --device /dev/net/tun). --allow-host works without it");
    AUTO_CLOSE int tap = opened[0].fd;
    *routing = opened[1].fd;
    struct ifreq request = {.ifr_name = SLIRP_TAP, .ifr_flags = IFF_TAP | IFF_NO_PI};
    const int link = TAP_LINK;
    struct {
        uint16_t flags, count;
        uint8_t mac[MAC_LENGTH];
    } filter = {.count = 1};
    memcpy(filter.mac, gateway_mac, sizeof filter.mac);
    if (ioctl(tap, TUNSETIFINDEX, &link) < 0 || ioctl(tap, TUNSETIFF, &request) < 0 ||
        ioctl(tap, TUNSETTXFILTER, &filter) < 0 || ioctl(tap, TUNSETPERSIST, 1) < 0)
        return error_system(error, "attach network", "cannot make a tap device");
    return 0;
}

static bool is_routable(const struct range *range)
{
    const struct ranges never = {(struct range *)never_routed, COUNT(never_routed)};
    return range->bits >= IPV4_PREFIX && address_is_ipv4(&range->first) && !ranges_cover(&never, range);
}

static void exclude(struct netlink *netlink, const struct range *range, const struct ranges *allowed)
{
    if (is_routable(range) && !ranges_cover(allowed, range))
        netlink_exclude(netlink, range);
}

/* Exclusions come first, since commands of earlier calls may be running. */
static int configure(const struct uplink *uplink, struct error *error)
{
    const struct ranges *allowed = &uplink->context->config->addresses;
    struct netlink netlink = {.fd = uplink->routing};
    struct ranges own = {0};
    int result = own_addresses(&own, error);
    if (result < 0)
        return result;
    for (size_t i = 0; i < own.count; i++)
        exclude(&netlink, &own.items[i], allowed);
    free(own.items);
    for (const struct special_range *special = special_ipv4_ranges; special->kind; special++)
        exclude(&netlink, &special->range, allowed);
    netlink_exclude(&netlink, &never_routed[0]);
    netlink_exclude(&netlink, &never_routed[2]);

    netlink_raise_link(&netlink, TAP_LINK);
    netlink_add_address(&netlink, TAP_LINK, &own_end);
    netlink_add_neighbour(&netlink, TAP_LINK, &gateway, gateway_mac);
    netlink_add_route(&netlink, &resolver, TAP_LINK, &gateway);
    for (size_t i = 0; i < allowed->count; i++)
        if (is_routable(&allowed->items[i]))
            netlink_add_route(&netlink, &allowed->items[i], TAP_LINK, &gateway);
    netlink_add_route(&netlink, &everything, TAP_LINK, &gateway);
    return netlink_finish(&netlink, error);
}

/* The helper answers a ping to its resolver by itself. That shows the link to work, and starts the helper's
 * clock: it takes a UDP socket that its very first packet opens for long expired, and loses the reply. */
static int ping_helper(const struct uplink *uplink, struct error *error)
{
    static const uint8_t ping[] = {ICMP_ECHO, 0, 0xf7, 0xff, 0, 0, 0, 0};
    struct opening raw = {.family = AF_INET, .type = SOCK_RAW, .protocol = IPPROTO_ICMP};
    union endpoint endpoint;
    socklen_t length = address_to_socket(&resolver.first, 0, &endpoint);
    int result = namespace_open(&uplink->context->sandbox, &raw, 1, error);
    if (result < 0)
        return result;
    AUTO_CLOSE int fd = raw.fd;
    if (connect(fd, &endpoint.any, length) < 0 || send(fd, ping, sizeof ping, 0) < 0)
        return error_system(error, "attach network", "cannot send to slirp4netns");
    struct pollfd fds[] = {{.fd = fd, .events = POLLIN}, {.fd = uplink->slirp.pidfd, .events = POLLIN}};
    int64_t deadline = clock_now() + PING_TIME;
    if (TEMP_FAILURE_RETRY(poll(fds, COUNT(fds), clock_poll_timeout(deadline))) <= 0 || fds[1].revents)
        return error_set(error, EIO, "attach network",
                         "slirp4netns said that it was ready, but does not answer");
    return 0;
}

static void helper_died(void *owner, uint32_t events)
{
    struct uplink *uplink = owner;
    struct netlink netlink = {.fd = uplink->routing};
    siginfo_t how = {0};
    (void)events;
    loop_remove(&uplink->context->loop, &uplink->death);
    uplink->death.fd = -1;
    uplink->has_fatal_error = !slirp_stop(&uplink->slirp, &how);
    AUTO_FREE char *text =
        xformat("The open network is down: slirp4netns ended with %s %d. It is not restarted.",
                how.si_code == CLD_EXITED ? "status" : "signal", how.si_status);
    net_journal_announce(uplink->context->journal, EVENT_FAILED, text);
    /* So that connections fail at once rather than time out. */
    netlink_remove_link(&netlink, TAP_LINK);
}

static int attach(struct uplink *uplink, const struct strv *writable, struct error *error)
{
    AUTO_FREE char *path = NULL;
    AUTO_NAMESPACE struct namespace scratch = NO_NAMESPACE;
    AUTO_CLOSE int routing = -1;
    int result = slirp_find(writable, &path, error);
    if (result < 0 || (result = namespace_create(NULL, &scratch, error)) < 0 ||
        (result = make_tap(&scratch, &routing, error)) < 0 ||
        (result = slirp_start(path, &scratch, &uplink->slirp, error)) < 0)
        return result;
    struct netlink netlink = {.fd = routing};
    netlink_move_link(&netlink, TAP_LINK, uplink->context->sandbox.net, SLIRP_MTU);
    if ((result = netlink_finish(&netlink, error)) < 0 || (result = configure(uplink, error)) < 0 ||
        (result = ping_helper(uplink, error)) < 0)
        return result;
    if (uplink->slirp.without_names)
        net_journal_announce(uplink->context->journal, EVENT_FAILED,
                             "Names do not resolve on the open network: /etc/resolv.conf is a link to a file "
                             "outside /etc and /run, which this slirp4netns cannot follow. Upgrade it, make "
                             "the link a file, or use --allow-host.");
    uplink->death = (struct source){uplink->slirp.pidfd, helper_died, uplink};
    return loop_add(&uplink->context->loop, &uplink->death, EPOLLIN, error);
}

int uplink_open(struct net_context *context, const struct strv *writable, int routing, struct uplink **uplink,
                struct error *error)
{
    struct uplink *made = xalloc(sizeof *made);
    made->context = context;
    made->routing = routing;
    made->slirp = NO_SLIRP;
    int result = attach(made, writable, error);
    if (result == 0) {
        *uplink = made;
        return 0;
    }
    if (!slirp_stop(&made->slirp, NULL))
        result =
            error_set(error, EOWNERDEAD, "attach network", "%s, and slirp4netns would not die", error->cause);
    free(made);
    return result;
}

bool uplink_has_fatal_error(const struct uplink *uplink)
{
    return uplink && uplink->has_fatal_error;
}

/* A socket that its process has closed stays in use until the peer has acknowledged everything. */
static void drain(const struct uplink *uplink, int64_t deadline)
{
    struct opening counts = {.path = "/proc/self/net/sockstat", .flags = O_RDONLY};
    struct error ignored;
    if (namespace_open(&uplink->context->sandbox, &counts, 1, &ignored) < 0)
        return;
    for (;;) {
        char text[512] = "";
        if (pread(counts.fd, text, sizeof text - 1, 0) <= 0 || strstr(text, "TCP: inuse 0 ") ||
            clock_now() >= deadline)
            break;
        poll(NULL, 0, DRAIN_PAUSE_MILLISECONDS);
    }
    fd_close(&counts.fd);
}

void uplink_close(struct uplink *uplink, int64_t deadline)
{
    if (!uplink)
        return;
    if (uplink->slirp.pidfd >= 0)
        drain(uplink, deadline);
    loop_remove(&uplink->context->loop, &uplink->death);
    if (!slirp_stop(&uplink->slirp, NULL))
        net_journal_announce(uplink->context->journal, EVENT_FAILED,
                             "The death of slirp4netns was not confirmed.");
    free(uplink);
}
