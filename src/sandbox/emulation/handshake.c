/* One attempt to connect a socket that the command shares, which must neither hold up the mediator nor go on
 * afterwards: left to go on, it could reach whoever takes the port next. */
#include "sandbox/emulation/state.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"

#define INTERRUPTION (SIGRTMIN + 1)
#define INTERRUPTION_NANOSECONDS (20 * MILLISECOND * 1000)

static void do_nothing(int number)
{
    (void)number;
}

/* The command can clear O_NONBLOCK at any time, so a timer of this thread's ends the call in any case. */
static int start_connecting(int socket, const struct socket_name *name)
{
    static const struct itimerspec again_and_again = {{0, INTERRUPTION_NANOSECONDS},
                                                      {0, INTERRUPTION_NANOSECONDS}};
    struct sigevent event = {
        .sigev_notify = SIGEV_THREAD_ID, .sigev_signo = INTERRUPTION, ._sigev_un._tid = gettid()};
    sigset_t one;
    timer_t timer;
    sigemptyset(&one);
    sigaddset(&one, INTERRUPTION);
    if (sigaction(INTERRUPTION, &(struct sigaction){.sa_handler = do_nothing}, NULL) < 0 ||
        timer_create(CLOCK_MONOTONIC, &event, &timer) < 0)
        return -errno;
    int flags = fcntl(socket, F_GETFL);
    fcntl(socket, F_SETFL, flags | O_NONBLOCK);
    pthread_sigmask(SIG_UNBLOCK, &one, NULL);
    int r = timer_settime(timer, 0, &again_and_again, NULL) < 0 ||
                    connect(socket, &name->address.inet.any, name->length) < 0
                ? -errno
                : 0;
    timer_delete(timer);
    pthread_sigmask(SIG_BLOCK, &one, NULL);
    fcntl(socket, F_SETFL, flags);
    return r;
}

int socket_connect(int socket, const struct socket_name *name, int64_t patience)
{
    struct tcp_info about = {0};
    int r = start_connecting(socket, name), failure = 0;
    if (name->address.inet.any.sa_family == AF_UNIX || (r != -EINPROGRESS && r != -EINTR))
        return r == -EINTR ? -EAGAIN : r;
    ppoll(&(struct pollfd){socket, POLLOUT}, 1,
          &(struct timespec){patience / SECOND, patience % SECOND * 1000}, NULL);
    getsockopt(socket, IPPROTO_TCP, TCP_INFO, &about, &(socklen_t){sizeof about});
    if (about.tcpi_state == TCP_ESTABLISHED || about.tcpi_state == TCP_CLOSE_WAIT)
        return 0;
    getsockopt(socket, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure});
    return connect(socket, &(struct sockaddr){AF_UNSPEC}, sizeof(struct sockaddr)) < 0 ? -errno
           : failure                                                                   ? -failure
                                                                                       : -EAGAIN;
}
