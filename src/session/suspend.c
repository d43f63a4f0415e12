/* A stopped supervisor keeps no deadline and watches no protected file. The command is stopped too, but it
 * can bring the stop about itself, and can have arranged for a timer's SIGCONT. So a child process stays
 * awake, and continues the supervisor when it has something to do. */
#include "session/suspend.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdnoreturn.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define LOOK_PAUSE_MS 50

static noreturn void stay_awake(const struct suspension *suspension, pid_t parent)
{
    bool needed = prctl(PR_SET_PDEATHSIG, SIGKILL) < 0;
    /* More than once, since the parent may not have stopped yet. */
    for (; getppid() == parent; poll(NULL, 0, LOOK_PAUSE_MS))
        if ((needed = needed || suspension->is_needed(suspension->context)))
            kill(parent, SIGCONT);
    _exit(0);
}

bool suspend_self(const struct suspension *suspension)
{
    pid_t self = getpid(), child = fork();
    if (child < 0)
        return false;
    if (child == 0)
        stay_awake(suspension, self);
    /* Out of reach of the signals for the job. */
    setpgid(child, child);

    sigset_t stop, before, pending;
    sigemptyset(&stop);
    sigaddset(&stop, suspension->signal);
    pthread_sigmask(SIG_UNBLOCK, &stop, &before);
    kill(suspension->whole_group ? 0 : self, suspension->signal);
    pthread_sigmask(SIG_SETMASK, &before, NULL);

    kill(child, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    return sigpending(&pending) == 0 && sigismember(&pending, SIGCONT);
}
