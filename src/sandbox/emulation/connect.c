/* bind, listen and connect, on the mediator's copy of a socket. */
#include "sandbox/emulation/state.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/path.h"
#include "sandbox/emulation/listeners.h"

/* On the loopback a connection is made at once, unless its listener's queue is full. */
#define HANDSHAKE_TIME (MILLISECOND / 10)
#define PAIRING_TIME (5 * SECOND)
#define QUEUE_PATIENCE (30 * SECOND)
#define PATH_START offsetof(struct sockaddr_un, sun_path)

static const struct address loopback_ipv4 = ADDRESS_IPV4(127, 0, 0, 1), loopback_ipv6 = {.bytes = {[15] = 1}};

static bool is_wildcard(const struct address *address)
{
    static const struct address any = {{0}}, any_ipv4 = ADDRESS_IPV4(0, 0, 0, 0);
    return memcmp(address, address_is_ipv4(address) ? &any_ipv4 : &any, sizeof *address) == 0;
}

bool socket_name_split(const struct socket_name *name, struct address *address, uint16_t *port)
{
    const union endpoint *endpoint = &name->address.inet;
    *port = ntohs(endpoint->ipv4.sin_port);
    return name->length >= (endpoint->any.sa_family == AF_INET
                                ? sizeof endpoint->ipv4
                                : offsetof(struct sockaddr_in6, sin6_scope_id)) &&
           address_from_socket(&endpoint->any, address);
}

static struct socket_name name_for(int family, const struct address *address, uint16_t port)
{
    struct socket_name name = {.address.inet.ipv6 = {AF_INET6, htons(port)},
                               .length = sizeof(struct sockaddr_in6)};
    if (family == AF_INET)
        name.length = address_to_socket(address, port, &name.address.inet);
    else
        memcpy(&name.address.inet.ipv6.sin6_addr, address, sizeof *address);
    return name;
}

static int port_of(int socket)
{
    union endpoint endpoint = {0};
    return getsockname(socket, &endpoint.any, &(socklen_t){sizeof endpoint}) < 0
               ? -errno
               : ntohs(endpoint.ipv4.sin_port);
}

static bool is_only_ipv6(int socket)
{
    int only = 0;
    return getsockopt(socket, IPPROTO_IPV6, IPV6_V6ONLY, &only, &(socklen_t){sizeof only}) == 0 && only;
}

/* Nothing listens beyond the loopback. A program may bind and close a socket to find a free port, and the
 * copy must not keep that port from it. */
static int bind_port(struct kept_socket *socket, const struct address *asked, uint16_t port)
{
    if (!is_wildcard(asked) && !address_is_loopback(asked))
        return -EADDRNOTAVAIL;
    const struct address *real = !is_wildcard(asked)        ? asked
                                 : is_only_ipv6(socket->fd) ? &loopback_ipv6
                                                            : &loopback_ipv4;
    struct socket_name name = name_for(socket->family, real, port);
    setsockopt(socket->fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    int bound = bind(socket->fd, &name.address.inet.any, name.length) < 0 ? -errno : port_of(socket->fd);
    if (bound < 0)
        return bound;
    socket->is_bound = true;
    socket->place = (struct socket_place){.asked = *asked, .real = *real, .port = (uint16_t)bound};
    socket->own = name_for(socket->family, asked, (uint16_t)bound);
    return 0;
}

/* The kernel does not know that a server on one loopback address stands for all. */
static bool is_taken(const struct request *request, const struct address *address, uint16_t port)
{
    struct socket_place place = {.asked = *address, .port = port};
    return port && address_is_loopback(address) && listeners_find(request->emulation->listeners, &place);
}

/* Every socket here has SO_REUSEADDR, so the kernel lets two have one port until the first listens. */
static bool is_reserved(const struct emulation *emulation, const struct kept_socket *own,
                        const struct address *address, uint16_t port)
{
    for (size_t i = 0; port && i < emulation->socket_count; i++) {
        const struct kept_socket *other = &emulation->sockets[i];
        const struct address *theirs = &other->place.asked;
        if (other->fd >= 0 && other->place.port == port && other->family == own->family &&
            !(other->wants_reuse && own->wants_reuse) &&
            (is_wildcard(address) || is_wildcard(theirs) || memcmp(address, theirs, sizeof *address) == 0))
            return true;
    }
    return false;
}

static bool is_abstract(const struct socket_name *name)
{
    return name->length == PATH_START || !name->address.local.sun_path[0];
}

static int bind_abstract(const struct request *request, struct kept_socket *socket, struct socket_name *name)
{
    struct socket_name own;
    if (name->length == PATH_START)
        name->length += 1 + (socklen_t)sprintf(name->address.local.sun_path + 1, "%05x",
                                               (unsigned)socket->inode & 0xfffff);
    listeners_rename(request->emulation->listeners, name, &own);
    return checked(bind(socket->fd, &own.address.inet.any, own.length));
}

static void take_path(struct request *request, const struct socket_name *name)
{
    size_t length = strnlen(name->address.local.sun_path, name->length - PATH_START);
    *(char *)mempcpy(request->first.written, name->address.local.sun_path, length) = '\0';
}

/* It makes a file, and so is judged as a write. */
static int bind_path(struct request *request, struct kept_socket *socket, struct socket_name *name)
{
    take_path(request, name);
    request->socket = socket;
    request->mode = S_IFSOCK | ACCESSPERMS;
    int r = request_perform(request);
    if (r < 0)
        return r == -EEXIST ? -EADDRINUSE : r;
    name->length =
        (socklen_t)(PATH_START +
                    strnlen(name->address.local.sun_path, sizeof name->address.local.sun_path - 1) + 1);
    return 0;
}

/* Finds the socket and the name of a bind or a connect. `spent` is the error for one that has no copy any
 * more. */
static int read_call(const struct request *request, int spent, struct kept_socket **socket,
                     struct socket_name *name)
{
    int r = socket_find(request, socket);
    if (r < 0 || (*socket)->fd < 0)
        return r < 0 && r != -ENOENT ? r : spent;
    return socket_read_name(request, request->values[1], request->values[2], name);
}

static int try_bind(struct request *request)
{
    struct kept_socket *socket;
    struct socket_name name;
    struct address address;
    uint16_t port;
    int r = read_call(request, -EINVAL, &socket, &name);
    if (r < 0 || socket->is_bound || name.address.inet.any.sa_family != socket->family)
        return r < 0 ? r : -EINVAL;
    if (socket->is_datagram)
        return datagram_bind(request, &name);
    if (socket->family == AF_NETLINK)
        return checked(bind(socket->fd, &name.address.inet.any, name.length));
    if (socket->family != AF_UNIX)
        return !socket_name_split(&name, &address, &port) ? -EINVAL
               : is_taken(request, &address, port) || is_reserved(request->emulation, socket, &address, port)
                   ? -EADDRINUSE
                   : bind_port(socket, &address, port);
    if ((r = is_abstract(&name) ? bind_abstract(request, socket, &name) : bind_path(request, socket, &name)) <
        0)
        return r;
    socket->is_bound = true;
    socket->own = name;
    return 0;
}

static bool is_sessions_port(const struct request *request, const struct kept_socket *socket)
{
    struct socket_name name;
    struct address address;
    uint16_t port;
    return socket_read_name(request, request->values[1], request->values[2], &name) == 0 &&
           socket_name_split(&name, &address, &port) &&
           (is_reserved(request->emulation, socket, &address, port) || is_taken(request, &address, port) ||
            is_taken(request, &loopback_ipv4, port) || is_taken(request, &loopback_ipv6, port));
}

int emulate_bind(struct request *request)
{
    struct kept_socket *socket;
    int r = try_bind(request);
    /* The copy of a socket that the command has closed may have the name. */
    if (r == -EADDRINUSE && !request->first.written[0]) {
        sockets_sweep(request->emulation);
        r = try_bind(request);
    }
    if ((r != -EADDRINUSE && r != -EACCES) || socket_find(request, &socket) < 0 ||
        socket->family == AF_UNIX || socket->is_datagram)
        return r;
    if (r == -EACCES)
        return emulation_refuse(request, EACCES, "as with them, a command cannot bind a port below 1024");
    return is_sessions_port(request, socket)
               ? r
               : emulation_refuse(request, -r, "a port that the host uses is in use for a command too");
}

static bool still_listens(const struct request *request, const struct kept_socket *socket)
{
    struct socket_place place = socket->place;
    place.asked = place.real;
    return socket->is_listening && (!place.port || listeners_find(request->emulation->listeners, &place));
}

int emulate_listen(const struct request *request)
{
    struct kept_socket *socket;
    int r = socket_find(request, &socket);
    /* The second time changes only the length of its queue. */
    if (r < 0 || socket->fd < 0)
        return r == -ENOENT || (r == 0 && !still_listens(request, socket)) ? -EINVAL : r;
    if (socket->is_datagram || socket->family == AF_NETLINK)
        return -EOPNOTSUPP;
    struct address any =
        socket->family == AF_INET ? (struct address)ADDRESS_IPV4(0, 0, 0, 0) : (struct address){{0}};
    if (!socket->is_bound && (r = socket->family == AF_UNIX ? -EINVAL : bind_port(socket, &any, 0)) < 0)
        return r;
    /* A port that the kernel chose is given up by a failed connect, and listen then takes another. */
    if (listen(socket->fd, (int)request->values[1]) < 0 ||
        (socket->family != AF_UNIX && (r = port_of(socket->fd)) < 0))
        return -errno;
    socket->place.port = (uint16_t)r;
    socket->is_listening = true;
    r = socket->place.port || socket->place.inode
            ? listeners_add(request->emulation->listeners, socket->fd, &socket->place)
            : 0;
    socket_drop_copy(request->emulation, socket);
    return r == -ENOBUFS
               ? emulation_refuse(request, ENOBUFS, "a session can have only 256 sockets that listen")
               : r;
}

static int connect_local(struct request *request, const struct kept_socket *socket,
                         const struct socket_name *name)
{
    struct listeners *listeners = request->emulation->listeners;
    struct socket_name real = {.address.local = {AF_UNIX}, .length = sizeof(struct sockaddr_un)};
    struct stat status;
    if (is_abstract(name)) {
        listeners_rename(listeners, name, &real);
        return socket_connect(socket->fd, &real, 0);
    }
    take_path(request, name);
    AUTO_CLOSE int pin = operand_reach(request, &request->first, true, O_PATH);
    if (pin < 0 || fstat(pin, &status) < 0)
        return pin < 0 ? pin : -errno;
    const struct map_entry *entry = request->first.entry;
    if (!S_ISSOCK(status.st_mode) || !entry ||
        (!entry->has_stile_sockets &&
         !listeners_find(listeners, &(struct socket_place){status.st_dev, status.st_ino})))
        return -ECONNREFUSED;
    stpcpy(real.address.local.sun_path, path_of_fd(pin).text);
    return socket_connect(socket->fd, &real, 0);
}

static int connect_port(const struct kept_socket *socket, const struct address *address, uint16_t port,
                        int64_t patience)
{
    struct socket_name name = name_for(socket->family, address, port);
    if (socket->family == AF_INET6 && address_is_ipv4(address))
        setsockopt(socket->fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    return socket_connect(socket->fd, &name, patience);
}

/* Connects the socket to a listener that lives only for this, and returns the other end. A process of the
 * host's may connect to that too, and must not be the one that is carried. */
static int make_other_end(const struct kept_socket *kept)
{
    struct socket_name name = name_for(AF_INET, &loopback_ipv4, 0);
    AUTO_CLOSE int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listener < 0 || bind(listener, &name.address.inet.any, name.length) < 0 ||
        listen(listener, SOMAXCONN) < 0)
        return -errno;
    int r = connect_port(kept, &loopback_ipv4, (uint16_t)port_of(listener), PAIRING_TIME);
    struct socket_name own = {.length = sizeof own.address}, peer = own;
    if (r < 0 || getsockname(kept->fd, &own.address.inet.any, &own.length) < 0)
        return r < 0 ? r : -errno;
    while (poll(&(struct pollfd){listener, POLLIN}, 1, PAIRING_TIME / MILLISECOND) > 0) {
        struct address addresses[2];
        uint16_t ports[2];
        AUTO_CLOSE int end =
            accept4(listener, &peer.address.inet.any, &peer.length, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (end < 0)
            return -errno;
        if (socket_name_split(&own, &addresses[0], &ports[0]) &&
            socket_name_split(&peer, &addresses[1], &ports[1]) && ports[0] == ports[1] &&
            memcmp(&addresses[0], &addresses[1], sizeof *addresses) == 0)
            return fd_take(&end);
    }
    return -ETIMEDOUT;
}

static int connect_ip(const struct request *request, const struct kept_socket *socket,
                      const struct socket_name *name)
{
    const struct dialer *dialer = request->emulation->dialer;
    struct socket_place place = {0};
    if (!socket_name_split(name, &place.asked, &place.port))
        return -EINVAL;
    if (is_wildcard(&place.asked))
        place.asked = address_is_ipv4(&place.asked) ? loopback_ipv4 : loopback_ipv6;
    bool is_local = address_is_loopback(&place.asked);
    if (is_local && place.port && listeners_find(request->emulation->listeners, &place))
        return connect_port(socket, &place.real, place.port, HANDSHAKE_TIME);
    int r = dialer     ? dialer->check(dialer->context, &place.asked, place.port)
            : is_local ? -ECONNREFUSED
                       : -ENETUNREACH;
    AUTO_FREE char *why = r == -ECONNREFUSED && is_local
                              ? xformat("as with them, a command reaches only its session's own ports, and "
                                        "nothing listened on %u. --host-port %u would reach the host's",
                                        place.port, place.port)
                              : NULL;
    if (r < 0)
        return why ? emulation_refuse(request, -r, why) : r;
    int end = make_other_end(socket);
    if (end >= 0)
        dialer->carry(dialer->context, &place.asked, place.port, end);
    return end < 0 ? end : 0;
}

int emulate_connect(struct request *request)
{
    struct kept_socket *socket;
    struct socket_name name;
    /* A socket that is not known came from accept or socketpair. */
    int r = read_call(request, -EISCONN, &socket, &name);
    if (r < 0 || name.address.inet.any.sa_family == AF_UNSPEC || socket->family == AF_NETLINK)
        return r;
    if (socket->is_datagram)
        return datagram_aim(request, socket, &name);
    if (name.address.inet.any.sa_family != socket->family)
        return socket->family == AF_UNIX ? -EINVAL : -EAFNOSUPPORT;
    r = socket->family == AF_UNIX ? connect_local(request, socket, &name)
                                  : connect_ip(request, socket, &name);
    /* The thread that would make room may be the one that waits. */
    if (r == -EAGAIN && fcntl(socket->fd, F_GETFL) & O_NONBLOCK)
        return socket->family == AF_UNIX                            ? r
               : clock_now() - request->first_came > QUEUE_PATIENCE ? -ETIMEDOUT
                                                                    : TRY_LATER;
    if (r < 0)
        return r == -EAGAIN ? TRY_LATER : r;
    socket->peer = name;
    if (socket->family != AF_UNIX)
        socket->own.length = 0;
    /* As the kernel answers, however soon the connection is made. */
    r = socket->family != AF_UNIX && fcntl(socket->fd, F_GETFL) & O_NONBLOCK ? -EINPROGRESS : 0;
    socket_drop_copy(request->emulation, socket);
    return r;
}
