#include "session/console.h"

#include <poll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "sandbox/mediator/mediator.h"
#include "session/suspend.h"

#define TICK_NANOSECONDS (50 * 1000 * 1000)

/* A shell sends no signal when it brings a running job to the foreground, and neither does a command that
 * asks for keys. So this process keeps looking. */
static void set_ticking(struct console *console, bool wanted)
{
    static const struct itimerspec often = {{0, TICK_NANOSECONDS}, {0, TICK_NANOSECONDS}};
    if (wanted && !console->ticking) {
        struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGWINCH};
        if ((console->ticking = timer_create(CLOCK_MONOTONIC, &event, &console->tick) == 0))
            timer_settime(console->tick, 0, &often, NULL);
    } else if (!wanted && console->ticking) {
        timer_delete(console->tick);
        console->ticking = false;
    }
}

static void set_behind(struct console *console, bool behind)
{
    if (behind != console->behind)
        console->pass(console->context, behind ? SIGNAL_BACKGROUND : SIGNAL_FOREGROUND);
    console->behind = behind;
}

static void refresh(struct console *console)
{
    bool background = tty_place(streams_tty(console->streams)) == PLACE_BACKGROUND;
    set_ticking(console, background || streams_tty(console->streams)->is_shared);
    set_behind(console, console->behind && background);
    streams_refresh(console->streams);
}

/* Every process of the command stops too, since nobody would relay its streams. It is continued only when
 * SIGCONT is read, which is after the signals that came with it, as from `kill %1`. */
static void suspend(struct console *console, int number, bool whole_group)
{
    console->pass(console->context, SIGSTOP);
    streams_suspend(console->streams);
    bool paused = mediators_pause();
    bool stopped =
        suspend_self(&(struct suspension){number, whole_group, console->is_needed, console->context});
    if (paused)
        mediators_resume();
    console->asked = false;
    console->suspended = true;
    /* If this process cannot stop, a command without its terminal would only stop again and again. */
    set_behind(console, stopped && tty_place(streams_tty(console->streams)) == PLACE_BACKGROUND);
    refresh(console);
    if (!stopped)
        kill(getpid(), SIGCONT);
}

void console_command_stopped(struct console *console, int number)
{
    enum terminal_place place = tty_place(streams_tty(console->streams));
    bool wants_terminal = console->behind && (number == SIGTTIN || number == SIGTTOU);
    /* It may also have asked just before it was given the terminal. */
    if (place == PLACE_FOREGROUND && (number == SIGTTIN || number == SIGTTOU)) {
        refresh(console);
        console->pass(console->context, SIGCONT);
        return;
    }
    /* Unconfined, the terminal would have stopped the whole job: a script that runs stile, too. */
    bool from_key = number == SIGTSTP && !console->asked && place == PLACE_FOREGROUND;
    suspend(console, number, from_key || wants_terminal);
}

/* A command with a terminal may tidy it first, or refuse. This process stops when the command does. */
static void take_stop_request(struct console *console)
{
    if (streams_terminal(console->streams) < 0 || console->suspended) {
        suspend(console, SIGTSTP, false);
        return;
    }
    console->asked = true;
    console->pass(console->context, SIGTSTP);
}

static bool signal_ready(struct watch *watch, short events)
{
    (void)events;
    struct console *console = watch->context;
    struct signalfd_siginfo info;
    if (read(watch->fd, &info, sizeof info) != sizeof info)
        return true;
    int number = (int)info.ssi_signo;
    bool is_typed = number == SIGINT && info.ssi_code == SI_KERNEL;
    console->interrupted |= is_typed;
    /* A pager or an interpreter may go on after it, so it is no request to end. */
    if (is_typed && !console->suspended && !console->behind && tty_interrupt(streams_tty(console->streams)))
        return true;
    if (number == SIGWINCH || number == SIGCONT)
        refresh(console);
    else if (number == SIGTSTP)
        take_stop_request(console);
    else
        console->pass(console->context, number);
    if (number == SIGCONT && console->suspended) {
        console->suspended = false;
        console->pass(console->context, SIGCONT);
    }
    return true;
}

int console_catch_signals(struct console *console, struct error *error)
{
    static const int numbers[] = {SIGINT,  SIGTERM, SIGHUP,   SIGQUIT, SIGUSR1,
                                  SIGUSR2, SIGALRM, SIGWINCH, SIGCONT, SIGTSTP};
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

struct watch **console_start(struct console *console)
{
    if (streams_terminal(console->streams) >= 0)
        refresh(console);
    return streams_start(console->streams);
}

void console_close(struct console *console, struct result *result)
{
    struct error error;
    set_ticking(console, false);
    bool ok = result->status == STATUS_OK;
    if (result->signal == SIGINT && console->interrupted)
        result->interruption = INTERRUPTED_JOB;
    else if (ok && result->signal == SIGINT && console->streams &&
             streams_passed_interrupt(console->streams) &&
             tty_place(streams_tty(console->streams)) == PLACE_FOREGROUND)
        result->interruption = INTERRUPTED_COMMAND;
    if (console->streams && streams_close(TAKE(console->streams), ok, &error) < 0 && ok)
        result_fail(result, STATUS_FAILED, &error);
    if (!TAKE(console->watch.ready))
        return;
    fd_close(&console->watch.fd);
    pthread_sigmask(SIG_SETMASK, &console->before, NULL);
}
