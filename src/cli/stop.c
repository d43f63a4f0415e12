#include "cli/stop.h"

#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

int stop_watch(struct error *error)
{
    static const int numbers[] = {SIGTERM, SIGINT, SIGHUP};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT(numbers); i++) {
        struct sigaction current;
        if (sigaction(numbers[i], NULL, &current) == 0 && current.sa_handler != SIG_IGN)
            sigaddset(&set, numbers[i]);
    }
    signal(SIGPIPE, SIG_IGN);
    int fd = sigprocmask(SIG_BLOCK, &set, NULL) < 0 ? -1 : signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
    return fd < 0 ? error_system(error, "watch signals", "signalfd failed") : fd;
}

int stop_status(int stop_fd, int otherwise)
{
    struct signalfd_siginfo arrived;
    return read(stop_fd, &arrived, sizeof arrived) == sizeof arrived ? 128 + (int)arrived.ssi_signo
                                                                     : otherwise;
}
