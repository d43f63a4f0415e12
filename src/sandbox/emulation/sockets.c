/* Sockets are the mediator's. It makes each one, and keeps a copy on which it binds, listens and connects.
 * Another thread can put any socket under the number that a call names, so none of these ever goes on in the
 * kernel. */
#include "sandbox/emulation/state.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/netlink.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/lineage.h"
#include "base/path.h"
#include "base/resolve.h"
#include "base/text.h"

#define SOCKET_FLAGS (SOCK_NONBLOCK | SOCK_CLOEXEC)
/* Nothing tells when the command closes a socket, and until its copy is dropped it keeps its name and its
 * place in an epoll set. So the command's descriptors are searched soon after a socket is made, and then ever
 * less often. */
#define SWEEP_PAUSE_MIN (50 * MILLISECOND)
#define SWEEP_PAUSE_MAX (5 * SECOND)
/* Each copy takes one of stile's own descriptors, so they are also searched for whenever they have doubled.
 */
#define COPIES_UNSWEPT 64
#define COPIES_MAX 1024
#define SOCKETS_MAX 4096

int socket_find(const struct request *request, struct kept_socket **socket)
{
    struct emulation *emulation = request->emulation;
    struct stat status;
    char path[32];
    snprintf(path, sizeof path, "fd/%d", (int)request->values[0]);
    int r = fstatat(thread_folder(request), path, &status, 0) < 0 ? -EBADF
            : S_ISSOCK(status.st_mode)                            ? 0
                                                                  : -ENOTSOCK;
    for (size_t i = emulation->socket_count; r == 0 && i--;)
        if ((*socket = &emulation->sockets[i])->inode == status.st_ino)
            return 0;
    for (size_t i = 0; r == 0 && i < SWEPT_KEPT; i++)
        if (emulation->swept[i] == status.st_ino) {
            emulation_refuse(
                request, EBADF,
                "a socket can be passed to another process only once it is connected or listens");
            return -EBADF;
        }
    return r < 0 ? r : -ENOENT;
}

void socket_drop_copy(struct emulation *emulation, struct kept_socket *socket)
{
    emulation->copy_count -= socket->fd >= 0;
    fd_close(&socket->fd);
}

/* Returns whether the folder lists any descriptor. */
static bool mark_listed(struct emulation *emulation, int folder, const char *path)
{
    AUTO_DIR DIR *descriptors = folder_open(folder, path);
    bool has_any = false;
    for (const struct dirent *entry; descriptors && (entry = folder_next(descriptors));) {
        AUTO_FREE char *target = resolve_read_link(dirfd(descriptors), entry->d_name);
        const char *number = target ? text_after(target, "socket:[") : NULL;
        ino_t inode = number ? strtoull(number, NULL, 10) : 0;
        for (size_t i = 0; inode && i < emulation->socket_count; i++)
            emulation->sockets[i].is_open |= emulation->sockets[i].inode == inode;
        has_any = true;
    }
    return has_any;
}

/* Once a process's first thread has ended, only the others list its descriptors. */
static void mark_open(void *context, pid_t pid, int folder)
{
    AUTO_DIR DIR *threads = mark_listed(context, folder, "fd") ? NULL : folder_open(folder, "task");
    (void)pid;
    for (const struct dirent *thread; threads && (thread = folder_next(threads));) {
        AUTO_FREE char *path = path_join(thread->d_name, "fd");
        if (mark_listed(context, dirfd(threads), path))
            return;
    }
}

/* One search could miss a socket that moves to another number or process meanwhile. */
void sockets_sweep(struct emulation *emulation)
{
    size_t kept = 0;
    for (size_t i = 0; i < emulation->socket_count; i++)
        emulation->sockets[i].is_open = false;
    for (int searches = 0; searches < 2; searches++)
        lineage_each(emulation->init, mark_open, emulation);
    for (size_t i = 0; i < emulation->socket_count; i++) {
        struct kept_socket *socket = &emulation->sockets[i];
        if (socket->is_open) {
            emulation->sockets[kept++] = *socket;
        } else if (socket->fd >= 0) {
            emulation->swept[emulation->swept_count++ % SWEPT_KEPT] = socket->inode;
            socket_drop_copy(emulation, socket);
        }
    }
    emulation->socket_count = kept;
    emulation->copies_kept = emulation->copy_count;
}

void sockets_tick(struct emulation *emulation, struct rights *rights, int64_t now)
{
    if (!emulation->copy_count || now < emulation->sweep_at || rights_lower(rights) < 0)
        return;
    sockets_sweep(emulation);
    /* On a machine with many processes a search is slow, and must not take much of the mediator's time. */
    int64_t spent = clock_now() - now;
    emulation->sweep_pause =
        emulation->sweep_pause < SWEEP_PAUSE_MAX ? 2 * emulation->sweep_pause : SWEEP_PAUSE_MAX;
    emulation->sweep_at = now + emulation->sweep_pause + 20 * spent;
}

static int make_room(const struct request *request)
{
    struct emulation *emulation = request->emulation;
    if (emulation->copy_count >= COPIES_MAX ||
        emulation->copy_count >= COPIES_UNSWEPT + 2 * emulation->copies_kept ||
        emulation->socket_count % SOCKETS_MAX == SOCKETS_MAX - 1)
        sockets_sweep(emulation);
    if (!emulation->copy_count || emulation->sweep_pause > 2 * SWEEP_PAUSE_MIN)
        emulation->sweep_at = request->began + SWEEP_PAUSE_MIN;
    emulation->sweep_pause = SWEEP_PAUSE_MIN;
    return emulation->copy_count < COPIES_MAX
               ? 0
               : emulation_refuse(
                     request, ENFILE,
                     "a command can have only 1,024 sockets that are neither connected nor listening");
}

static int open_socket(const struct request *request, int family, int type, int protocol)
{
    int kind = type & ~SOCKET_FLAGS;
    bool is_ip = family == AF_INET || family == AF_INET6;
    if (is_ip && kind == SOCK_DGRAM && (!protocol || protocol == IPPROTO_UDP))
        return datagram_open(request, type & SOCK_NONBLOCK);
    if (family == AF_UNIX && kind != SOCK_STREAM && kind != SOCK_SEQPACKET)
        return emulation_refuse(request, EPERM, "a command cannot have a unix datagram socket");
    if (is_ip ? kind != SOCK_STREAM || (protocol && protocol != IPPROTO_TCP)
              : family != AF_UNIX && (family != AF_NETLINK || protocol != NETLINK_ROUTE))
        return -EPROTONOSUPPORT;
    int fd = socket(family, type | SOCK_CLOEXEC, protocol);
    return fd < 0 ? -errno : fd;
}

int emulate_socket(struct request *request)
{
    struct emulation *emulation = request->emulation;
    struct stat status;
    int family = (int)request->values[0], type = (int)request->values[1];
    int r = make_room(request);
    AUTO_CLOSE int fd = r < 0 ? r : open_socket(request, family, type, (int)request->values[2]);
    if (fd < 0 || fstat(fd, &status) < 0)
        return fd < 0 ? fd : -errno;

    int number = request_add_descriptor(request, fd, type & SOCK_CLOEXEC, true);
    if (number < 0)
        return number;
    emulation->sockets = xresize(emulation->sockets, emulation->socket_count + 1, sizeof *emulation->sockets);
    emulation->sockets[emulation->socket_count++] = (struct kept_socket){
        status.st_ino, fd_take(&fd), family, family != AF_NETLINK && (type & ~SOCKET_FLAGS) == SOCK_DGRAM};
    emulation->copy_count++;
    return ANSWERED;
}

static bool is_among(int name, const int *names)
{
    while (*names && *names != name)
        names++;
    return *names;
}

/* Others could route a packet elsewhere than the mediator sent it, connect later, or share a port with the
 * host. */
static bool is_harmless(int level, int name)
{
    static const int ipv4[] = {IP_TOS,     IP_TTL, IP_RECVERR, IP_MTU_DISCOVER, IP_BIND_ADDRESS_NO_PORT,
                               IP_PKTINFO, 0};
    static const int ipv6[] = {IPV6_V6ONLY,  IPV6_TCLASS,       IPV6_UNICAST_HOPS,
                               IPV6_RECVERR, IPV6_MTU_DISCOVER, 0};
    switch (level) {
    case SOL_SOCKET:
        return !is_among(name, (const int[]){SO_REUSEPORT, SO_BINDTODEVICE, SO_BINDTOIFINDEX, 0});
    case IPPROTO_TCP:
        return !is_among(name, (const int[]){TCP_FASTOPEN_CONNECT, TCP_ULP, 0});
    case IPPROTO_IP:
    case IPPROTO_IPV6:
        return is_among(name, level == IPPROTO_IP ? ipv4 : ipv6);
    default:
        return level == SOL_NETLINK;
    }
}

int emulate_socket_option(const struct request *request)
{
    struct kept_socket *socket;
    int level = (int)request->values[1], name = (int)request->values[2];
    if (request->emulation->has_datagrams && level != SOL_SOCKET && socket_find(request, &socket) == 0 &&
        socket->is_datagram)
        return 0;
    if (level == SOL_SOCKET && name == SO_REUSEPORT)
        return emulation_refuse(request, ENOPROTOOPT, "a socket cannot have SO_REUSEPORT");
    int is_wanted;
    if (level == SOL_SOCKET && name == SO_REUSEADDR && socket_find(request, &socket) == 0 &&
        thread_read(request, request->values[3], &is_wanted, sizeof is_wanted) == 0)
        socket->wants_reuse = is_wanted;
    return is_harmless(level, name) ? LET_PASS : -ENOPROTOOPT;
}

int socket_read_name(const struct request *request, uint64_t address, uint64_t length,
                     struct socket_name *name)
{
    socklen_t size = (socklen_t)length;
    *name =
        (struct socket_name){.length = size < sizeof name->address.local ? size : sizeof name->address.local};
    return size < sizeof(sa_family_t) || size > sizeof(struct sockaddr_storage)
               ? -EINVAL
               : thread_read(request, address, &name->address, name->length);
}

int socket_write_name(const struct request *request, const struct socket_name *name, uint64_t address,
                      uint64_t length_at)
{
    socklen_t room;
    int r = thread_read(request, length_at, &room, sizeof room);
    if (r == 0)
        r = thread_write(request, address, &name->address, room < name->length ? room : name->length);
    return r < 0 ? r : thread_write(request, length_at, &name->length, sizeof name->length);
}

int emulate_socket_name(const struct request *request)
{
    struct kept_socket *socket;
    if (socket_find(request, &socket) < 0)
        return LET_PASS;
    struct socket_name name = request->call->action == TRAP_OWN_NAME ? socket->own : socket->peer;
    if (!name.length && socket->is_datagram)
        name = (struct socket_name){.address.inet.any.sa_family = (sa_family_t)socket->family,
                                    .length = socket->family == AF_INET ? sizeof(struct sockaddr_in)
                                                                        : sizeof(struct sockaddr_in6)};
    return name.length ? socket_write_name(request, &name, request->values[1], request->values[2]) : LET_PASS;
}
