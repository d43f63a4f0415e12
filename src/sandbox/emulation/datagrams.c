/* A send on a real UDP socket chooses its own destination, in memory that the mediator cannot hold still. So
 * a command gets one end of a connected pair instead, whose other end the gate answers as DNS. The rest of
 * this file only makes that look like UDP to a resolver. */
#include "sandbox/emulation/state.h"

#include <errno.h>
#include <fcntl.h>
#include <stddef.h>
#include <sys/time.h>

#include "base/clock.h"
#include "base/fd.h"

#define DNS_PORT 53
/* More than the gate ever writes. */
#define REPLY_MAX 4096
#define ONLY_LOOKUPS "UDP carries only name lookups"

int datagram_open(const struct request *request, int flags)
{
    const struct dialer *dialer = request->emulation->dialer;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return -errno;
    fcntl(ends[0], F_SETFL, flags & SOCK_NONBLOCK ? O_NONBLOCK : 0);
    if (dialer)
        dialer->resolve(dialer->context, fd_take(&ends[1]));
    fd_close(&ends[1]);
    request->emulation->has_datagrams = true;
    return ends[0];
}

int datagram_aim(const struct request *request, struct kept_socket *socket, const struct socket_name *name)
{
    struct address address;
    uint16_t port;
    if (!socket_name_split(name, &address, &port))
        return -EINVAL;
    /* Resolvers connect to each address that they have found, only to learn whether it has a route. */
    if (port != DNS_PORT || !address_is_loopback(&address))
        return request->call->action == TRAP_SEND ? emulation_refuse(request, ENETUNREACH, ONLY_LOOKUPS)
                                                  : -ENETUNREACH;
    socket->peer = *name;
    return request->emulation->dialer ? 0 : -ECONNREFUSED;
}

/* A resolver binds no address in particular. A server would be left with port 0. */
int datagram_bind(const struct request *request, const struct socket_name *name)
{
    struct address address;
    uint16_t port;
    if (!socket_name_split(name, &address, &port))
        return -EINVAL;
    return port || address_is_loopback(&address) ? emulation_refuse(request, EACCES, ONLY_LOOKUPS) : 0;
}

static struct kept_socket *find_datagram(const struct request *request)
{
    struct kept_socket *socket;
    return request->emulation->has_datagrams && socket_find(request, &socket) == 0 && socket->is_datagram
               ? socket
               : NULL;
}

/* No socket that a command can have heeds the address, so the call may go on. */
int emulate_send(const struct request *request)
{
    struct kept_socket *socket = find_datagram(request);
    struct socket_name name;
    int r = socket ? socket_read_name(request, request->values[4], request->values[5], &name) : 0;
    if (socket && r == 0)
        r = datagram_aim(request, socket, &name);
    return r < 0 ? r : LET_PASS;
}

static bool may_wait(const struct request *request, int socket)
{
    struct timeval limit = {0};
    getsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &limit, &(socklen_t){sizeof limit});
    return !(fcntl(socket, F_GETFL) & O_NONBLOCK) &&
           (!timerisset(&limit) ||
            (request->began - request->first_came - limit.tv_usec) / SECOND < limit.tv_sec ||
            request->began - request->first_came < limit.tv_usec);
}

/* Resolvers check whom a reply is from. */
int emulate_receive(const struct request *request)
{
    const struct kept_socket *socket = find_datagram(request);
    const uint64_t *values = request->values;
    if (!socket)
        return LET_PASS;
    bool is_message = request->call->action == TRAP_RECEIVE_MESSAGE;
    struct iovec part = {(void *)(uintptr_t)values[1], values[2]};
    struct msghdr header = {(void *)(uintptr_t)values[4]};
    int r = is_message ? thread_read(request, values[1], &header, sizeof header) : 0;
    if (r < 0 ||
        (is_message && (r = thread_read(request, (uintptr_t)header.msg_iov, &part, sizeof part)) < 0))
        return r;
    char bytes[REPLY_MAX];
    int flags = (int)values[is_message ? 2 : 3];
    ssize_t got = recv(socket->fd, bytes, part.iov_len < sizeof bytes ? part.iov_len : sizeof bytes,
                       MSG_DONTWAIT | (flags & MSG_PEEK));
    if (got < 0 && errno == EAGAIN)
        return flags & MSG_DONTWAIT || !may_wait(request, socket->fd) ? -EAGAIN : TRY_LATER;
    if (got <= 0)
        return -ECONNREFUSED;
    header.msg_controllen = 0;
    header.msg_flags = 0;
    if ((r = thread_write(request, (uintptr_t)part.iov_base, bytes, (size_t)got)) == 0 && is_message)
        r = thread_write(request, values[1], &header, sizeof header);
    if (r == 0 && header.msg_name)
        r = socket_write_name(request, &socket->peer, (uintptr_t)header.msg_name,
                              is_message ? values[1] + offsetof(struct msghdr, msg_namelen) : values[5]);
    return r < 0 ? r : (int)got;
}
