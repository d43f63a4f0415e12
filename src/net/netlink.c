#include "net/netlink.h"

#include <errno.h>
#include <linux/if.h>
#include <linux/rtnetlink.h>
#include <linux/veth.h>
#include <string.h>

#include "base/clock.h"

#define LINK_TIME (10 * SECOND)
#define LINK_PAUSE_NANOSECONDS 100000

/* Every request is of a fixed shape, and far smaller than this. Only the start of a reply matters. */
union netlink_message {
    struct nlmsghdr header;
    char bytes[512];
};

static void append(union netlink_message *message, const void *bytes, size_t length)
{
    memcpy(message->bytes + message->header.nlmsg_len, bytes, length);
    message->header.nlmsg_len += NLMSG_ALIGN(length);
}

static void begin(union netlink_message *message, uint16_t type, uint16_t flags, const void *body,
                  size_t length)
{
    memset(message, 0, sizeof *message);
    message->header = (struct nlmsghdr){NLMSG_HDRLEN, type, NLM_F_REQUEST | NLM_F_ACK | flags};
    append(message, body, length);
}

/* Returns the attribute's offset, for end_nest. */
static size_t add(union netlink_message *message, uint16_t type, const void *bytes, size_t length)
{
    size_t offset = message->header.nlmsg_len;
    append(message, &(struct rtattr){RTA_LENGTH(length), type}, sizeof(struct rtattr));
    append(message, bytes, length);
    return offset;
}

/* Stretches an attribute over all that was added after it. */
static void end_nest(union netlink_message *message, size_t offset)
{
    uint16_t length = message->header.nlmsg_len - offset;
    memcpy(message->bytes + offset, &length, sizeof length);
}

static void add_number(union netlink_message *message, uint16_t type, uint32_t number)
{
    add(message, type, &number, sizeof number);
}

static void add_ipv4(union netlink_message *message, uint16_t type, const struct address *address)
{
    add(message, type, address->bytes + IPV4_PREFIX / 8, 4);
}

/* The reply, which the kernel has queued by the time the request is sent, replaces the request. */
static void request(struct netlink *netlink, union netlink_message *message, const char *what)
{
    /* Named as the destination, the kernel goes by the sender's rights and not by those of the socket's
     * maker. */
    static const struct sockaddr_nl kernel = {.nl_family = AF_NETLINK};
    if (netlink->result < 0)
        return;
    netlink->failed = what;
    if (sendto(netlink->fd, message, message->header.nlmsg_len, 0, (const struct sockaddr *)&kernel,
               sizeof kernel) < 0 ||
        recv(netlink->fd, message, sizeof *message, 0) < 0)
        netlink->result = -errno;
    else if (message->header.nlmsg_type == NLMSG_ERROR)
        memcpy(&netlink->result, message->bytes + NLMSG_HDRLEN, sizeof netlink->result);
}

void netlink_add_pair(struct netlink *netlink, int link, int peer_link, int peer_namespace, unsigned mtu)
{
    const struct ifinfomsg near = {.ifi_index = link}, far = {.ifi_index = peer_link};
    union netlink_message message;
    begin(&message, RTM_NEWLINK, NLM_F_CREATE | NLM_F_EXCL, &near, sizeof near);
    add_number(&message, IFLA_MTU, mtu);
    size_t info = add(&message, IFLA_LINKINFO, "", 0);
    add(&message, IFLA_INFO_KIND, "veth", sizeof "veth");
    size_t data = add(&message, IFLA_INFO_DATA, "", 0);
    size_t peer = add(&message, VETH_INFO_PEER, &far, sizeof far);
    add_number(&message, IFLA_NET_NS_FD, peer_namespace);
    add_number(&message, IFLA_MTU, mtu);
    end_nest(&message, peer);
    end_nest(&message, data);
    end_nest(&message, info);
    request(netlink, &message, "make a veth pair");
}

void netlink_move_link(struct netlink *netlink, int link, int namespace, unsigned mtu)
{
    const struct ifinfomsg body = {.ifi_index = link};
    union netlink_message message;
    begin(&message, RTM_SETLINK, 0, &body, sizeof body);
    add_number(&message, IFLA_NET_NS_FD, namespace);
    add_number(&message, IFLA_MTU, mtu);
    request(netlink, &message, "move a link into the sandbox");
}

void netlink_raise_link(struct netlink *netlink, int link)
{
    const struct ifinfomsg body = {.ifi_index = link, .ifi_flags = IFF_UP, .ifi_change = IFF_UP};
    union netlink_message message;
    begin(&message, RTM_SETLINK, 0, &body, sizeof body);
    request(netlink, &message, "bring a link up");
}

static bool is_operational(struct netlink *netlink, int link)
{
    const struct ifinfomsg body = {.ifi_index = link};
    union netlink_message message;
    begin(&message, RTM_GETLINK, 0, &body, sizeof body);
    message.header.nlmsg_flags = NLM_F_REQUEST;
    request(netlink, &message, "see a link come up");
    int left = (int)(sizeof message - NLMSG_LENGTH(sizeof body));
    for (struct rtattr *part = IFLA_RTA(NLMSG_DATA(&message.header)); RTA_OK(part, left);
         part = RTA_NEXT(part, left))
        if (part->rta_type == IFLA_OPERSTATE)
            return *(uint8_t *)RTA_DATA(part) == IF_OPER_UP;
    return false;
}

void netlink_await_link(struct netlink *netlink, int link)
{
    int64_t deadline = clock_now() + LINK_TIME;
    while (!is_operational(netlink, link) && netlink->result == 0) {
        if (clock_now() > deadline)
            netlink->result = -ETIMEDOUT;
        nanosleep(&(struct timespec){.tv_nsec = LINK_PAUSE_NANOSECONDS}, NULL);
    }
}

void netlink_remove_link(struct netlink *netlink, int link)
{
    const struct ifinfomsg body = {.ifi_index = link};
    union netlink_message message;
    begin(&message, RTM_DELLINK, 0, &body, sizeof body);
    request(netlink, &message, "remove a link");
}

void netlink_add_address(struct netlink *netlink, int link, const struct range *address)
{
    const struct ifaddrmsg body = {
        .ifa_family = AF_INET, .ifa_prefixlen = address->bits - IPV4_PREFIX, .ifa_index = link};
    union netlink_message message;
    begin(&message, RTM_NEWADDR, NLM_F_CREATE | NLM_F_REPLACE, &body, sizeof body);
    add_ipv4(&message, IFA_LOCAL, &address->first);
    request(netlink, &message, "add an address");
}

void netlink_add_neighbour(struct netlink *netlink, int link, const struct address *address,
                           const uint8_t mac[MAC_LENGTH])
{
    const struct ndmsg body = {.ndm_family = AF_INET, .ndm_ifindex = link, .ndm_state = NUD_PERMANENT};
    union netlink_message message;
    begin(&message, RTM_NEWNEIGH, NLM_F_CREATE | NLM_F_REPLACE, &body, sizeof body);
    add_ipv4(&message, NDA_DST, address);
    add(&message, NDA_LLADDR, mac, MAC_LENGTH);
    request(netlink, &message, "add a neighbour");
}

static void begin_route(union netlink_message *message, const struct range *range, uint8_t type,
                        unsigned flags)
{
    const struct rtmsg body = {.rtm_family = AF_INET,
                               .rtm_dst_len = range->bits - IPV4_PREFIX,
                               .rtm_table = RT_TABLE_MAIN,
                               .rtm_protocol = RTPROT_STATIC,
                               .rtm_type = type,
                               .rtm_flags = flags};
    begin(message, RTM_NEWROUTE, NLM_F_CREATE | NLM_F_REPLACE, &body, sizeof body);
    add_ipv4(message, RTA_DST, &range->first);
}

void netlink_add_route(struct netlink *netlink, const struct range *range, int link,
                       const struct address *gateway)
{
    union netlink_message message;
    begin_route(&message, range, RTN_UNICAST, RTNH_F_ONLINK);
    add_number(&message, RTA_OIF, link);
    add_ipv4(&message, RTA_GATEWAY, gateway);
    request(netlink, &message, "add a route");
}

void netlink_exclude(struct netlink *netlink, const struct range *range)
{
    union netlink_message message;
    /* Unlike a prohibit route, this kind has the kernel count each refusal, which the notes rest on. */
    begin_route(&message, range, RTN_THROW, 0);
    request(netlink, &message, "exclude a range");
}

int netlink_finish(const struct netlink *netlink, struct error *error)
{
    if (netlink->result == 0)
        return 0;
    return error_from(error, netlink->result, "attach network", "cannot %s", netlink->failed);
}
