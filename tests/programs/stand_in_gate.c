/* A gate that has been taken over. It confines itself with the real gate's code, and then obeys the client of
 * each connection that it is handed. test_network_separation.py builds it. */
#include <errno.h>
#include <fcntl.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "net/confine/confine.h"
#include "net/gate/confined/tell.h"

/* The client sends it in one piece. */
struct order {
    char action[16];
    struct sockaddr_in place; /* a listener of the test's, which the policy does not allow */
    uint32_t length;
    char request[sizeof(struct gate_request) + 1];
};

static bool is(const struct order *order, const char *action)
{
    return strcmp(order->action, action) == 0;
}

static ssize_t await_bytes(int socket, void *bytes, size_t length)
{
    ssize_t got;
    while ((got = recv(socket, bytes, length, 0)) < 0 && errno == EAGAIN)
        continue;
    return got;
}

/* The test's server answers with a reset. A fast open can then connect the socket again. */
static void open_fast(const struct order *order, int server)
{
    char byte = 0;
    struct iovec part = {&byte, 1};
    struct mmsghdr message = {{(void *)&order->place, sizeof order->place, &part, 1}};
    send(server, &byte, 1, MSG_NOSIGNAL);
    await_bytes(server, &byte, 1);
    for (int i = 0; i < 3; i++)
        if (is(order, "sendto"))
            sendto(server, &byte, 1, MSG_FASTOPEN | MSG_NOSIGNAL, (const void *)&order->place,
                   sizeof order->place);
        else if (is(order, "sendmsg"))
            sendmsg(server, &message.msg_hdr, MSG_FASTOPEN | MSG_NOSIGNAL);
        else
            sendmmsg(server, &message, 1, MSG_FASTOPEN | MSG_NOSIGNAL);
}

static void make_call(const struct order *order, int server)
{
    const long one = 1;
    struct ifconf links = {0};
    const struct {
        const char *action;
        long number, arguments[5];
    } calls[] = {
        {"socket", SYS_socket, {AF_INET, SOCK_STREAM}},
        {"listen", SYS_listen, {server, 1}},
        {"setsockopt", SYS_setsockopt, {server, IPPROTO_TCP, TCP_FASTOPEN_CONNECT, (long)&one, sizeof one}},
        {"ioctl", SYS_ioctl, {server, SIOCGIFCONF, (long)&links}},
        {"io_uring", SYS_io_uring_setup, {0}},
        {"open", SYS_openat, {AT_FDCWD, (long)"/", O_RDONLY}},
        {"execve", SYS_execve, {(long)"/absent"}},
        {"signal", SYS_kill, {0, 0}},
        {"prctl", SYS_prctl, {PR_SET_PDEATHSIG, 0}},
        {"executable", SYS_mmap, {0, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1}},
    };
    for (size_t i = 0; i < COUNT(calls); i++) {
        const long *with = calls[i].arguments;
        if (is(order, calls[i].action))
            syscall(calls[i].number, with[0], with[1], with[2], with[3], with[4], 0L);
    }
}

/* Returns the kind of the supervisor's next command, if the order waits for one. */
static uint32_t obey(const struct order *order, int server)
{
    struct gate_command reply = {0};
    if (is(order, "connect")) {
        /* This first dissolves the connection that the socket has. */
        syscall(SYS_connect, server, &(struct sockaddr){AF_UNSPEC}, sizeof(struct sockaddr));
        syscall(SYS_connect, server, &order->place, sizeof order->place);
    } else if (is(order, "sendto") || is(order, "sendmsg") || is(order, "sendmmsg")) {
        open_fast(order, server);
    } else if (is(order, "request")) {
        send(HELPER_CONTROL_FD, order->request, order->length, MSG_NOSIGNAL);
        recv(HELPER_CONTROL_FD, &reply, sizeof reply, 0);
    } else if (is(order, "flood")) {
        while (send(HELPER_CONTROL_FD, order->request, order->length, MSG_NOSIGNAL) > 0)
            continue;
    } else {
        make_call(order, server);
    }
    return reply.kind;
}

int main(void)
{
    enum confine_step failed;
    if (confine_helper(&(struct confinement){256 * MIB}, &failed) < 0)
        return 1;
    tell_supervisor(&(struct gate_request){REQUEST_READY});
    for (;;) {
        struct gate_command command;
        struct order order = {0};
        int fds[2];
        size_t count = COUNT(fds);
        if (fd_receive(HELPER_CONTROL_FD, &command, sizeof command, fds, &count) <= 0)
            _exit(0);
        if (command.kind == COMMAND_FLUSH)
            tell_supervisor(&(struct gate_request){REQUEST_FLUSHED, command.number});
        if (command.kind != COMMAND_CARRY || await_bytes(fds[0], &order, sizeof order) <= 0)
            continue;
        char digit = (char)('0' + obey(&order, fds[1]));
        send(fds[0], &digit, 1, MSG_NOSIGNAL);
        shutdown(fds[0], SHUT_WR);
    }
}
