/* /dev/pts is the host's, so a command may open only the terminals that it was given or has made. Each is
 * kept open as a path: its number may go to someone else's terminal later, and that file then no longer
 * opens. */
#include "sandbox/emulation/state.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/major.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/lineage.h"
#include "base/path.h"
#include "base/text.h"

#define TERMINALS_MAX 256
#define PTMX makedev(TTYAUX_MAJOR, 2)

static bool is_gone(const struct own_terminal *terminal)
{
    struct stat status;
    return fstat(terminal->pin, &status) < 0 || !status.st_nlink;
}

void terminals_add(struct emulation *emulation, int fd)
{
    struct stat status;
    char path[32];
    unsigned number = 0;
    if (fstat(fd, &status) < 0 || !S_ISCHR(status.st_mode) ||
        (status.st_rdev == PTMX ? ioctl(fd, TIOCGPTN, &number) < 0
                                : major(status.st_rdev) != UNIX98_PTY_SLAVE_MAJOR))
        return;
    snprintf(path, sizeof path, "/dev/pts/%u", number);
    AUTO_CLOSE int pin = fd_open(AT_FDCWD, status.st_rdev == PTMX ? path : path_of_fd(fd).text, O_PATH, 0, 0);
    if (pin < 0 || fstat(pin, &status) < 0)
        return;
    size_t kept = 0;
    for (struct own_terminal *old = emulation->terminals;
         old && old < emulation->terminals + emulation->terminal_count; old++)
        if (old->device == status.st_rdev || is_gone(old))
            fd_close(&old->pin);
        else
            emulation->terminals[kept++] = *old;
    emulation->terminal_count = kept;
    if (kept == TERMINALS_MAX)
        return;
    emulation->terminals = xresize(emulation->terminals, kept + 1, sizeof *emulation->terminals);
    emulation->terminals[kept] = (struct own_terminal){status.st_rdev, fd_take(&pin)};
    emulation->terminal_count = kept + 1;
}

static int pin_own(const struct emulation *emulation, dev_t device)
{
    for (size_t i = 0; i < emulation->terminal_count; i++)
        if (emulation->terminals[i].device == device && !is_gone(&emulation->terminals[i])) {
            int pin = fcntl(emulation->terminals[i].pin, F_DUPFD_CLOEXEC, 0);
            return pin < 0 ? -errno : pin;
        }
    return -ENOENT;
}

int terminal_pin(const struct request *request, const char *rest, enum operand_access *access)
{
    char *end;
    unsigned long number = strtoul(rest, &end, 10);
    *access = !rest[0] ? ACCESS_READ : end == rest ? ACCESS_CONTENT : ACCESS_ALL;
    if (!rest[0] || text_equal(rest, "ptmx"))
        return fd_open(AT_FDCWD, rest[0] ? "/dev/ptmx" : "/dev/pts", O_PATH, 0, 0);
    return end == rest || *end
               ? -ENOENT
               : pin_own(request->emulation, makedev(UNIX98_PTY_SLAVE_MAJOR, (unsigned)number));
}

int terminal_pin_controlling(const struct request *request)
{
    struct lineage_facts facts;
    int pin = lineage_read(thread_folder(request), &facts) < 0 ? -ENOENT
                                                               : pin_own(request->emulation, facts.terminal);
    return pin == -ENOENT ? -ENXIO : pin;
}
