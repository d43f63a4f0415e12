#include "base/lineage.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"

/* How often the way up is begun again, because a process on it has ended. */
#define TRIES 64

static int open_process(pid_t pid)
{
    char path[32], *digits = path + sizeof path - 1;
    for (*digits = '\0'; pid > 0; pid /= 10)
        *--digits = (char)('0' + pid % 10);
    if (!*digits)
        return -ESRCH;
    char *start = memcpy(digits - strlen("/proc/"), "/proc/", strlen("/proc/"));
    return fd_open(AT_FDCWD, start, O_RDONLY | O_DIRECTORY, 0, 0);
}

int lineage_read(int folder, struct lineage_facts *facts)
{
    char text[256];
    long fields[4];
    AUTO_CLOSE int fd = fd_open(folder, "stat", O_RDONLY, 0, 0);
    ssize_t got = fd < 0 ? -1 : read(fd, text, sizeof text - 1);
    text[got < 0 ? 0 : got] = '\0';
    /* The program's name comes before this, and may hold anything. The state follows. */
    char *at = strrchr(text, ')');
    if (!at || strlen(at) < strlen(") S "))
        return -ESRCH;
    at += strlen(") S ");
    for (size_t i = 0; i < COUNT(fields); i++)
        fields[i] = strtol(at, &at, 10);
    *facts = (struct lineage_facts){(pid_t)fields[0], (pid_t)fields[1], (unsigned)fields[3]};
    return 0;
}

/* A parent's number is read again once its folder is open: it may have gone to another process in between. */
static int climb(pid_t ancestor, int start)
{
    struct lineage_facts facts, again;
    AUTO_CLOSE int above = -1;
    if (lineage_read(start, &facts) < 0)
        return -ESRCH;
    for (int folder = start; facts.parent != ancestor; folder = above) {
        AUTO_CLOSE int held = fd_take(&above);
        if (facts.parent <= 1)
            return -ESRCH;
        above = open_process(facts.parent);
        if (lineage_read(folder, &again) < 0 || again.parent != facts.parent)
            return -EAGAIN;
        if (above < 0 || lineage_read(above, &facts) < 0)
            return above < 0 ? -ESRCH : -EAGAIN;
    }
    return 0;
}

int lineage_open(pid_t ancestor, pid_t pid)
{
    AUTO_CLOSE int folder = open_process(pid);
    int r = folder < 0 ? -ESRCH : -EAGAIN;
    for (int tries = 0; r == -EAGAIN && tries < TRIES; tries++)
        r = climb(ancestor, folder);
    return r < 0 ? -ESRCH : fd_take(&folder);
}

void lineage_each(pid_t ancestor, void (*visit)(void *context, pid_t pid, int folder), void *context)
{
    _Alignas(struct dirent64) char entries[4096];
    AUTO_CLOSE int proc = fd_open(AT_FDCWD, "/proc", O_RDONLY | O_DIRECTORY, 0, 0);
    for (ssize_t got; proc >= 0 && (got = getdents64(proc, entries, sizeof entries)) > 0;)
        for (ssize_t at = 0; at < got;) {
            const struct dirent64 *entry = (const void *)(entries + at);
            pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
            AUTO_CLOSE int folder = pid > 1 ? lineage_open(ancestor, pid) : -1;
            if (folder >= 0)
                visit(context, pid, folder);
            at += entry->d_reclen;
        }
}

struct signalling {
    pid_t group, spared;
    int signal;
    unsigned count;
};

static void signal_member(void *context, pid_t pid, int folder)
{
    struct signalling *signalling = context;
    struct lineage_facts facts;
    if (pid != signalling->spared &&
        (!signalling->group || (lineage_read(folder, &facts) == 0 && facts.group == signalling->group)))
        signalling->count += syscall(SYS_pidfd_send_signal, folder, signalling->signal, NULL, 0) == 0;
}

unsigned lineage_signal(pid_t ancestor, pid_t group, pid_t spared, int signal)
{
    struct signalling signalling = {group, spared, signal};
    lineage_each(ancestor, signal_member, &signalling);
    return signalling.count;
}
