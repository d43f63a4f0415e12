#include "session/console.h"

#include <poll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"

/* Ctrl-Z. The command stops too, since nobody would relay its streams, and in a one-shot run nobody would
 * keep its deadline or watch its protected files. */
static void suspend(struct console *console)
{
    sigset_t stop;
    sigemptyset(&stop);
    sigaddset(&stop, SIGTSTP);
    console->pass(console->context, SIGSTOP);
    (void)raise(SIGTSTP);
    pthread_sigmask(SIG_UNBLOCK, &stop, NULL);
    pthread_sigmask(SIG_BLOCK, &stop, NULL);
    console->pass(console->context, SIGCONT);
}

static bool signal_ready(struct watch *watch, short events)
{
    (void)events;
    struct console *console = watch->context;
    struct signalfd_siginfo info;
    if (read(watch->fd, &info, sizeof info) != sizeof info)
        return true;
    int number = (int)info.ssi_signo;
    if (number == SIGWINCH || number == SIGCONT)
        streams_refresh(console->streams);
    else if (number == SIGTSTP)
        suspend(console);
    else
        console->pass(console->context, number);
    return true;
}

int console_catch_signals(struct console *console, struct error *error)
{
    static const int numbers[] = {SIGINT,  SIGTERM,  SIGHUP,  SIGQUIT, SIGUSR1,
                                  SIGUSR2, SIGWINCH, SIGCONT, SIGTSTP};
    sigset_t caught;
    sigemptyset(&caught);
    for (size_t i = 0; i < COUNT(numbers); i++) {
        struct sigaction action;
        /* Under nohup, a hangup is meant for nobody. */
        if (numbers[i] != SIGHUP || sigaction(SIGHUP, NULL, &action) < 0 || action.sa_handler != SIG_IGN)
            sigaddset(&caught, numbers[i]);
    }
    int fd = signalfd(-1, &caught, SFD_CLOEXEC | SFD_NONBLOCK);
    if (fd < 0)
        return error_system(error, "set up signals", "cannot catch signals");
    pthread_sigmask(SIG_BLOCK, &caught, &console->before);
    console->watch = (struct watch){fd, POLLIN, signal_ready, console};
    return 0;
}

void console_close(struct console *console, struct result *result)
{
    struct error error;
    bool ok = result->status == STATUS_OK;
    if (console->streams && streams_close(TAKE(console->streams), ok, &error) < 0 && ok)
        result_fail(result, STATUS_FAILED, &error);
    if (!TAKE(console->watch.ready))
        return;
    fd_close(&console->watch.fd);
    pthread_sigmask(SIG_SETMASK, &console->before, NULL);
}
