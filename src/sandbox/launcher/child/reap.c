/* Init, while the command runs. The numbers that it signals belong to its own pid namespace and to children
 * that it has not reaped, so they cannot name anyone else. Without that namespace it signals only what it has
 * found to be its descendants, one by one. */
#include "sandbox/launcher/child/child.h"

#include <poll.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/lineage.h"
#include "model/command.h"

/* How long what outlives the main process may take to finish, as the tee in `make > >(tee log)` must. */
#define STRAY_GRACE (50 * MILLISECOND)
#define DYING_PAUSE_MS 1

struct reaper {
    int control, children;
    pid_t command; /* 0 once it is reaped */
    pid_t leader;  /* see leader.c; 0 if there is none */
    int link;      /* to the leader, or -1 */
    int status;
    bool kill;
    bool is_subreaper; /* it has no pid namespace */
    bool is_patient;   /* the supervisor says when what is left is killed */
    bool suspended;    /* the supervisor has been told of a stop, and has not continued the command yet */
};

/* To every process of the command's, or with a `group` to its members. */
static void signal_all(const struct reaper *reaper, pid_t group, int number)
{
    if (reaper->is_subreaper)
        lineage_signal(getpid(), group, 0, number);
    else
        kill(group ? -group : -1, number);
}

/* Reaps a child that has been killed, and fails with ECHILD once there is none. A process that forks and
 * exits can outrun a search, but not a signal to its group. While the child is not reaped, that number is the
 * group's. */
static pid_t reap_descendant(int *status)
{
    for (;; poll(NULL, 0, DYING_PAUSE_MS)) {
        siginfo_t how = {0};
        if (waitid(P_ALL, 0, &how, WEXITED | WNOHANG | WNOWAIT | __WALL) < 0)
            return -1;
        pid_t group = how.si_pid ? getpgid(how.si_pid) : 0;
        if (group > 1 && group != getpid())
            kill(-group, SIGKILL);
        if (how.si_pid)
            return waitpid(how.si_pid, status, __WALL);
        lineage_signal(getpid(), 0, 0, SIGKILL);
    }
}

/* Returns how many it killed besides the command. Every process descends from init, so ECHILD means none. */
static unsigned kill_all(struct reaper *reaper)
{
    unsigned strays = 0;
    int status = 0;
    signal_all(reaper, 0, SIGKILL);
    for (pid_t pid; (pid = reaper->is_subreaper ? reap_descendant(&status)
                                                : TEMP_FAILURE_RETRY(waitpid(-1, &status, __WALL))) > 0;) {
        if (pid == reaper->command)
            reaper->status = status;
        else if (pid != reaper->leader)
            strays++;
    }
    if (errno != ECHILD)
        _exit(125);
    return strays;
}

/* The supervisor is gone, or cannot be heard. */
static noreturn void give_up(struct reaper *reaper)
{
    if (reaper->is_subreaper)
        kill_all(reaper);
    _exit(125);
}

/* Reaps what has ended. Returns whether any process is left. */
static bool reap_ended(struct reaper *reaper)
{
    for (;;) {
        int status;
        pid_t pid = waitpid(-1, &status, WNOHANG | WUNTRACED | __WALL);
        if (pid <= 0)
            return pid == 0;
        /* Only the leader can see the command end, or continue it. */
        if (pid == reaper->leader && WIFSTOPPED(status))
            kill(pid, SIGCONT);
        else if (pid == reaper->leader)
            reaper->leader = 0;
        if (pid == reaper->command && !WIFSTOPPED(status)) {
            reaper->status = status;
            reaper->command = 0;
        }
    }
}

/* Returns whether the signal was one for the leader. */
static bool tell_leader(struct reaper *reaper, int number)
{
    if (number == SIGCONT)
        reaper->suspended = false;
    return reaper->link >= 0 &&
           (number == SIGCONT || number == SIGNAL_BACKGROUND || number == SIGNAL_FOREGROUND) &&
           fd_send(reaper->link, &number, sizeof number, NULL, 0) == 0;
}

static void hear_leader(struct reaper *reaper)
{
    struct message report = {MESSAGE_STOPPED};
    if (read(reaper->link, &report.signal, sizeof report.signal) != sizeof report.signal)
        reaper->link = -1;
    else if (!reaper->suspended)
        reaper->suspended = fd_send(reaper->control, &report, sizeof report, NULL, 0) == 0;
}

static void ask_all_to_end(struct reaper *reaper)
{
    reaper->is_patient = true;
    if (reaper->link >= 0)
        (void)!fd_send(reaper->link, &(int){SIGNAL_END_ALL}, sizeof(int), NULL, 0);
    signal_all(reaper, 0, SIGTERM);
    signal_all(reaper, 0, SIGCONT);
}

static void obey(struct reaper *reaper)
{
    struct message message;
    if (fd_receive(reaper->control, &message, sizeof message, NULL, &(size_t){0}) != sizeof message)
        give_up(reaper);
    if (message.kind != MESSAGE_SIGNAL)
        reaper->kill = true;
    else if (message.signal == SIGNAL_END_ALL)
        ask_all_to_end(reaper);
    else if (tell_leader(reaper, message.signal))
        return;
    else if (message.signal == SIGSTOP || message.signal == SIGCONT)
        signal_all(reaper, 0, message.signal);
    else if (reaper->command)
        signal_all(reaper, reaper->command, message.signal);
}

/* Returns false at the deadline. */
static bool await_event(struct reaper *reaper, int64_t deadline)
{
    struct pollfd fds[] = {{.fd = reaper->control, .events = POLLIN},
                           {.fd = reaper->children, .events = POLLIN},
                           {.fd = reaper->link, .events = POLLIN}};
    struct signalfd_siginfo ignored;
    int ready = TEMP_FAILURE_RETRY(poll(fds, COUNT(fds), clock_poll_timeout(deadline)));
    if (ready < 0 || (fds[1].revents && read(reaper->children, &ignored, sizeof ignored) < 0))
        give_up(reaper);
    if (fds[2].revents)
        hear_leader(reaper);
    if (fds[0].revents)
        obey(reaper);
    return ready > 0 && (!deadline || clock_now() < deadline);
}

void child_reap(struct child *child)
{
    struct reaper reaper = {child->control, child->signals, child->runner, .link = -1};
    if (child->command)
        reaper = (struct reaper){child->control, child->signals, child->command, child->runner, child->link};
    reaper.is_subreaper = child->settings.without_namespaces;
    bool alive = true;
    while (reaper.command && alive && !reaper.kill) {
        await_event(&reaper, 0);
        alive = reap_ended(&reaper);
    }
    for (int64_t deadline = reaper.is_patient ? 0 : clock_now() + STRAY_GRACE; alive && !reaper.kill;) {
        reaper.kill = !await_event(&reaper, deadline) || reaper.kill;
        alive = reap_ended(&reaper);
    }
    struct message report = {MESSAGE_ENDED, .ended.strays = alive ? kill_all(&reaper) : 0};
    struct rusage used = {0};
    getrusage(RUSAGE_CHILDREN, &used);
    report.ended.status = reaper.status;
    report.ended.cpu = (used.ru_utime.tv_sec + used.ru_stime.tv_sec) * SECOND + used.ru_utime.tv_usec +
                       used.ru_stime.tv_usec;
    if (fd_send(child->control, &report, sizeof report, NULL, 0) < 0)
        _exit(125);
    /* Taking the namespaces down is slow. A session has it done later, when it holds up no answer. */
    if (child->has_template)
        obey(&reaper);
    _exit(0);
}
