#include "net/dial.h"

#include <errno.h>
#include <poll.h>
#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/text.h"

/* How long an address gets while others wait: enough for one lost SYN. */
#define ATTEMPT_TIME (2 * SECOND)
#define PROXY_REPLY_MAX (16 * KIB)

/* Alternates the families, so that a broken one costs a single attempt. */
static void alternate_families(struct dial *dial)
{
    for (size_t i = 1; i < dial->count; i++) {
        size_t other = i;
        while (other < dial->count &&
               address_is_ipv4(&dial->addresses[other]) == address_is_ipv4(&dial->addresses[i - 1]))
            other++;
        if (other == dial->count)
            return;
        struct address moved = dial->addresses[other];
        memmove(&dial->addresses[i + 1], &dial->addresses[i], (other - i) * sizeof moved);
        dial->addresses[i] = moved;
    }
}

static char *make_tunnel_request(const struct proxy *proxy, const char *host, uint16_t port)
{
    struct address literal;
    bool is_literal = address_parse(host, &literal);
    struct address_text spelled = is_literal ? address_format(&literal) : (struct address_text){""};
    AUTO_FREE char *target = is_literal && !address_is_ipv4(&literal)
                                 ? xformat("[%s]:%u", spelled.text, port)
                                 : xformat("%s:%u", is_literal ? spelled.text : host, port);
    struct buf request = {0};
    buf_format(&request, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n", target, target);
    if (proxy->credentials)
        buf_format(&request, "Proxy-Authorization: Basic %s\r\n", proxy->credentials);
    buf_add_text(&request, "\r\n");
    return buf_take(&request);
}

static int keep_allowed(struct dial *dial, const struct net_config *config, const char *host, bool has_proxy,
                        const struct resolution *resolution, struct error *error)
{
    const struct address *refused = NULL;
    const char *kind = NULL;
    for (size_t i = 0; i < resolution->host.count; i++) {
        const struct address *address = &resolution->host.items[i];
        const char *refusal = address_refusal(address, &resolution->own, &config->addresses);
        if (!refusal)
            dial->addresses[dial->count++] = *address;
        else if (!refused || (address_is_ipv4(address) && !address_is_ipv4(refused)))
            refused = address, kind = refusal;
    }
    /* A proxy chooses among the addresses by itself, so for it all must pass. */
    if (!refused || (dial->count && !has_proxy))
        return 0;
    struct address_text shown = dial->refused = address_format(refused);
    (void)error_set(error, EACCES, "check address", "%s leads to %s, which is %s", host, shown.text, kind);
    return error_remedy(error, "--allow-address %s would allow it", shown.text);
}

int dial_plan(struct dial *dial, const struct net_config *config, const char *host, uint16_t port,
              const struct resolution *resolution, struct error *error)
{
    const struct proxy *proxy = net_config_proxy_for(config, host, port);
    *dial = (struct dial){.fd = -1, .port = proxy ? proxy->port : port};
    int result = keep_allowed(dial, config, host, proxy, resolution, error);
    if (result < 0)
        return result;
    /* Behind a proxy, outside names often resolve only there. */
    const struct address_list *needed = proxy ? &resolution->proxy : &resolution->host;
    if (!needed->count) {
        *error = needed->error;
        return error_negative(error->code);
    }
    if (proxy) {
        memcpy(dial->addresses, needed->items, sizeof dial->addresses);
        dial->count = needed->count;
        dial->tunnel_request = make_tunnel_request(proxy, host, port);
    }
    alternate_families(dial);
    return 0;
}

void dial_plan_loopback(struct dial *dial, uint16_t port, const struct namespace *inside)
{
    *dial = (struct dial){.fd = -1,
                          .addresses = {ADDRESS_IPV4(127, 0, 0, 1), {.bytes = {[15] = 1}}},
                          .count = 2,
                          .port = port,
                          .inside = inside};
}

static int start_attempt(struct dial *dial)
{
    union endpoint endpoint;
    socklen_t length = address_to_socket(&dial->addresses[dial->tried++], dial->port, &endpoint);
    struct opening opening = {.family = endpoint.any.sa_family, .type = SOCK_STREAM};
    struct error ignored;
    if (dial->inside) {
        int result = namespace_open(dial->inside, &opening, 1, &ignored);
        if (result < 0)
            return result;
    }
    dial->fd =
        dial->inside ? opening.fd : socket(opening.family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (dial->fd < 0)
        return -errno;
    dial->events = POLLOUT;
    dial->deadline = dial->tried < dial->count ? clock_now() + ATTEMPT_TIME : 0;
    return connect(dial->fd, &endpoint.any, length) < 0 && errno != EINPROGRESS ? -errno : 0;
}

static int check_attempt(const struct dial *dial)
{
    struct pollfd state = {.fd = dial->fd, .events = POLLOUT};
    char byte;
    if (poll(&state, 1, 0) <= 0)
        return dial->deadline && clock_now() >= dial->deadline ? -ETIMEDOUT : -EINPROGRESS;
    /* Reading reports the error, unless the peer answered before it reset: then it was reached after all. */
    return state.revents & POLLERR && recv(dial->fd, &byte, 1, MSG_PEEK) < 0 ? -errno : 0;
}

static int reach_address(struct dial *dial, struct error *error)
{
    while (dial->fd >= 0 || dial->tried < dial->count) {
        int result = dial->fd < 0 ? start_attempt(dial) : 0;
        if (result == 0)
            result = check_attempt(dial);
        if (result == 0 || result == -EINPROGRESS)
            return result;
        fd_close(&dial->fd);
        if (!dial->failure || dial->failure == -ENETUNREACH)
            dial->failure = result;
    }
    return error_from(error, dial->failure, "connect", "cannot reach %s%s port %u",
                      dial->tunnel_request ? "the proxy at " : "", address_format(dial->addresses).text,
                      dial->port);
}

static int judge_reply(const struct dial *dial, struct error *error)
{
    const char *status = dial->reply + strlen("HTTP/1.1 ");
    if (!text_after(dial->reply, "HTTP/1.") || strspn(status, "0123456789") != 3)
        return error_set(error, EPROTO, "connect", "the proxy's reply is not HTTP");
    if (status[0] != '2')
        return error_set(error, ECONNREFUSED, "connect", "the proxy refused with status %s", status);
    return 0;
}

/* Reads a byte at a time, since what follows the reply belongs to the tunnel. */
static int read_reply(struct dial *dial, struct error *error)
{
    while (dial->reply_newlines < 2) {
        char byte;
        ssize_t got = recv(dial->fd, &byte, 1, 0);
        if (got < 0 && errno == EAGAIN)
            return -EINPROGRESS;
        if (got <= 0 || dial->reply_length == PROXY_REPLY_MAX)
            return error_set(error, EPROTO, "connect", "the proxy gave no complete reply");
        if (dial->reply_length < sizeof dial->reply - 1)
            dial->reply[dial->reply_length] = byte;
        dial->reply_length++;
        if (byte != '\r')
            dial->reply_newlines = byte == '\n' ? dial->reply_newlines + 1 : 0;
    }
    return judge_reply(dial, error);
}

int dial_advance(struct dial *dial, struct error *error)
{
    if (!dial->tunnel_requested) {
        int result = reach_address(dial, error);
        if (result < 0 || !dial->tunnel_request)
            return result;
        size_t length = strlen(dial->tunnel_request);
        if (send(dial->fd, dial->tunnel_request, length, MSG_NOSIGNAL) != (ssize_t)length)
            return error_set(error, EPROTO, "connect", "the proxy did not take the request");
        dial->tunnel_requested = true;
        dial->events = POLLIN;
        dial->deadline = 0;
    }
    return read_reply(dial, error);
}

struct address_text dial_peer(const struct dial *dial)
{
    return address_format(&dial->addresses[dial->tried ? dial->tried - 1 : 0]);
}

void dial_free(struct dial *dial)
{
    fd_close(&dial->fd);
    free(TAKE(dial->tunnel_request));
}
