/* The leader of the session, for a command that has a terminal.
 *
 * The kernel drops SIGTSTP, SIGTTIN and SIGTTOU for a process group that has no parent in its own session.
 * So the runner forks, and stays behind to do what a shell does: it sees the command stop, continues it, and
 * decides whether it has the terminal. It is confined like the command, and nothing that confines the command
 * depends on it: init stops and kills the processes, and reaps the command.
 *
 * Each message on the link is an int. The leader sends the command's pid, and then each signal that stops it.
 * Init sends SIGCONT, SIGNAL_BACKGROUND, SIGNAL_FOREGROUND and SIGNAL_END_ALL. */
#include "sandbox/launcher/child/child.h"

#include <dirent.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fd.h"
#include "model/command.h"

#define LEADER_TERMINAL 0
#define LEADER_LINK 1
/* How long a process that handles SIGTSTP may take to tidy the screen and stop. */
#define SETTLE_PATIENCE (2 * SECOND)
#define SETTLE_PAUSE_MS 2

/* Fields of /proc/PID/stat, counted from the state. */
#define FIELD_GROUP 2
#define FIELD_IGNORED 30
#define FIELD_CAUGHT 31

struct leader {
    pid_t command;
    pid_t foreground; /* the group to give the terminal back to, or 0 if it is not taken */
    bool is_patient;  /* what outlives the command gets time to end, and no SIGHUP */
    bool settling;    /* a process of the command's group is still on its way to stopping */
    /* Other groups' processes that were stopped before the command: an inner shell's jobs. They stay so. */
    pid_t stopped[1024];
    size_t stopped_count;
};

struct task {
    pid_t pid, group;
    char state;
    bool ignores_stop, catches_stop;
};

static unsigned long long field(const char *fields, unsigned index)
{
    while (index-- && fields)
        fields = strchr(fields + 1, ' ');
    return fields ? strtoull(fields, NULL, 10) : 0;
}

static bool read_task(int proc, const char *name, struct task *task)
{
    char path[32], text[1024];
    pid_t pid = (pid_t)field(name, 0);
    if (pid <= 1 || pid == getpid())
        return false;
    stpcpy(child_format_number(path, (uint64_t)pid), "/stat");
    AUTO_CLOSE int fd = openat(proc, path, O_RDONLY | O_CLOEXEC);
    ssize_t got = fd < 0 ? -1 : read(fd, text, sizeof text - 1);
    text[got < 0 ? 0 : got] = '\0';
    /* The program's name comes before this, and may hold anything. */
    const char *end = strrchr(text, ')');
    if (!end || !end[1] || !end[2])
        return false;
    const char *fields = end + 2;
    *task = (struct task){pid, (pid_t)field(fields, FIELD_GROUP), fields[0],
                          field(fields, FIELD_IGNORED) >> (SIGTSTP - 1) & 1,
                          field(fields, FIELD_CAUGHT) >> (SIGTSTP - 1) & 1};
    return true;
}

/* Visits every process but init and the leader. Returns false if they cannot be listed. */
static bool each_task(struct leader *leader, void (*visit)(struct leader *leader, const struct task *task))
{
    _Alignas(struct dirent64) char entries[4096];
    AUTO_CLOSE int proc = open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    ssize_t got = -1;
    while (proc >= 0 && (got = getdents64(proc, entries, sizeof entries)) > 0)
        for (ssize_t at = 0; at < got;) {
            const struct dirent64 *entry = (const void *)(entries + at);
            struct task task;
            if (read_task(proc, entry->d_name, &task))
                visit(leader, &task);
            at += entry->d_reclen;
        }
    return got == 0;
}

static void note_task(struct leader *leader, const struct task *task)
{
    bool busy = task->state == 'R' || task->state == 'D' || (task->state == 'S' && task->catches_stop);
    if (task->group == leader->command)
        leader->settling |= busy && !task->ignores_stop;
    else if (task->state == 'T' && leader->stopped_count < COUNT(leader->stopped))
        leader->stopped[leader->stopped_count++] = task->pid;
}

/* In `sh -c 'a | less'` the shell stops at once, and less only after it has restored the screen. Stopped by
 * force before that, it would stop itself right after it is continued. */
static void report_stop(struct leader *leader, int number)
{
    for (int64_t deadline = clock_now() + SETTLE_PATIENCE;; poll(NULL, 0, SETTLE_PAUSE_MS)) {
        leader->settling = false;
        leader->stopped_count = 0;
        each_task(leader, note_task);
        if (number != SIGTSTP || !leader->settling || clock_now() >= deadline)
            break;
    }
    (void)!fd_send(LEADER_LINK, &number, sizeof number, NULL, 0);
}

static void continue_task(struct leader *leader, const struct task *task)
{
    for (size_t i = 0; i < leader->stopped_count; i++)
        if (leader->stopped[i] == task->pid)
            return;
    if (task->group != leader->command)
        kill(task->pid, SIGCONT);
}

static void obey(struct leader *leader)
{
    int number;
    if (fd_receive(LEADER_LINK, &number, sizeof number, NULL, &(size_t){0}) != sizeof number)
        _exit(125);
    leader->is_patient |= number == SIGNAL_END_ALL;
    if (number == SIGCONT) {
        /* The command's group comes last, so that a shell finds its jobs running. */
        kill(each_task(leader, continue_task) ? -leader->command : -1, SIGCONT);
    } else if (number == SIGNAL_BACKGROUND && !leader->foreground) {
        leader->foreground = tcgetpgrp(LEADER_TERMINAL);
        tcsetpgrp(LEADER_TERMINAL, getpid());
    } else if (number == SIGNAL_FOREGROUND && leader->foreground) {
        if (tcsetpgrp(LEADER_TERMINAL, leader->foreground) < 0)
            tcsetpgrp(LEADER_TERMINAL, leader->command);
        leader->foreground = 0;
    }
}

/* A command that has ended is not reaped here. It passes to init, with its true status and its usage. */
static void look_at_command(struct leader *leader)
{
    siginfo_t how = {0};
    if (waitid(P_PID, (id_t)leader->command, &how, WEXITED | WNOHANG | WNOWAIT) < 0 ||
        (how.si_pid && how.si_code != CLD_TRAPPED)) {
        if (leader->is_patient)
            tcsetpgrp(LEADER_TERMINAL, getpid());
        _exit(0);
    }
    how.si_pid = 0;
    if (waitid(P_PID, (id_t)leader->command, &how, WSTOPPED | WNOHANG) == 0 && how.si_code == CLD_STOPPED)
        report_stop(leader, how.si_status);
}

static noreturn void lead(pid_t command, int terminal, int link)
{
    struct leader leader = {command};
    sigset_t wanted;
    sigemptyset(&wanted);
    sigaddset(&wanted, SIGCHLD);
    setpgid(command, command);
    if (fd_send(link, &command, sizeof command, NULL, 0) < 0 || dup2(terminal, LEADER_TERMINAL) < 0 ||
        dup2(link, LEADER_LINK) < 0 || close_range(LEADER_LINK + 1, ~0U, 0) < 0)
        _exit(125);
    struct pollfd fds[] = {{LEADER_LINK, POLLIN}, {signalfd(-1, &wanted, 0), POLLIN}};
    for (;;) {
        struct signalfd_siginfo ignored;
        if (fds[1].fd < 0 || TEMP_FAILURE_RETRY(poll(fds, COUNT(fds), -1)) < 0)
            _exit(125);
        if (fds[0].revents)
            obey(&leader);
        if (fds[1].revents && read(fds[1].fd, &ignored, sizeof ignored) > 0)
            look_at_command(&leader);
    }
}

int child_leave_leader(struct child *child)
{
    int terminal = child->inbox->message.exec_args.terminal;
    if (terminal < 0)
        return 0;
    AUTO_CLOSE int link = fd_take(&child->link);
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return -errno;
    AUTO_CLOSE int announced = ends[0], announcing = ends[1];
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    pid_t command = (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
    if (command > 0)
        lead(command, terminal, link);
    /* With no task to spare under the limit, the command leads the session itself and cannot be suspended. */
    if (command < 0 ? errno != EAGAIN : setpgid(0, 0) < 0 || tcsetpgrp(terminal, getpid()) < 0)
        return -errno;
    /* The command can kill or stop the leader. So it waits until that has sent its pid, and closed the pipe.
     */
    fd_close(&announcing);
    if (read(announced, &(char){0}, 1) < 0)
        return -errno;
    return checked(sigprocmask(SIG_SETMASK, &before, NULL));
}
