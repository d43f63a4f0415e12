/* The calls that act on a process by its number. The caller's own cannot change hands while it waits, so a
 * call that names that goes on. For any other, the mediator acts through a descriptor of the process. */
#include "sandbox/emulation/state.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/lineage.h"

#define IOPRIO_OF_PROCESS 1

/* Root needs its capability to signal a command that it runs as another. `info` is an address, or 0. */
static int signal_one(const struct request *request, pid_t pid, int signal, uint64_t info)
{
    siginfo_t copy;
    int r = info ? thread_read(request, info, &copy, sizeof copy) : 0;
    AUTO_CLOSE int folder = r < 0 ? r : lineage_open(request->emulation->init, pid);
    rights_restore(request->rights);
    return folder < 0                                                                   ? folder
           : syscall(SYS_pidfd_send_signal, folder, signal, info ? &copy : NULL, 0) < 0 ? -errno
                                                                                        : 0;
}

static int signal_many(const struct request *request, pid_t group, pid_t spared, int signal)
{
    if (signal < 0 || signal >= NSIG)
        return -EINVAL;
    rights_restore(request->rights);
    return lineage_signal(request->emulation->init, group, spared, signal) ? 0 : -ESRCH;
}

static int number_of_pidfd(const struct request *request, int fd)
{
    AUTO_FREE char *path = xformat("fdinfo/%d", fd);
    AUTO_BUF struct buf text = {0};
    const char *line = file_read(thread_folder(request), path, 4 * KIB, &text) < 0
                           ? NULL
                           : strstr(buf_text(&text), "\nPid:");
    long pid = line ? strtol(line + strlen("\nPid:"), NULL, 10) : 0;
    return !line ? -EBADF : pid > 0 ? (int)pid : -ESRCH;
}

int emulate_signal(struct request *request)
{
    const uint64_t *values = request->values;
    int own = thread_process(request), target = (int)values[0];
    if (own < 0)
        return own;
    switch (request->call->native) {
    case SYS_fcntl:
        return (int)values[2] == own || !(int)values[2] ? LET_PASS : -EPERM;
    case SYS_pidfd_send_signal:
        target = number_of_pidfd(request, target);
        return target < 0 ? target : signal_one(request, target, (int)values[1], values[2]);
    case SYS_tkill:
        if (target != request->thread && thread_is_sibling(request, target)) {
            rights_restore(request->rights);
            return tgkill(own, target, (int)values[1]) < 0 ? -errno : 0;
        }
        return target == request->thread ? LET_PASS : signal_one(request, target, (int)values[1], 0);
    case SYS_tgkill:
    case SYS_rt_tgsigqueueinfo:
        return target == own ? LET_PASS : signal_one(request, target, (int)values[2], 0);
    case SYS_rt_sigqueueinfo:
        return target == own ? LET_PASS : signal_one(request, target, (int)values[1], values[2]);
    default:
        /* The caller's group lies in a session that the command has to itself. */
        if (target == own || !target)
            return LET_PASS;
        return target > 0          ? signal_one(request, target, (int)values[1], 0)
               : target == -1      ? signal_many(request, 0, own, (int)values[1])
               : target == INT_MIN ? -ESRCH
                                   : signal_many(request, -target, 0, (int)values[1]);
    }
}

int emulate_process_setting(const struct request *request)
{
    int number = request->call->native;
    bool has_kind = number == SYS_setpriority || number == SYS_ioprio_set;
    pid_t target = (pid_t)request->values[has_kind];
    if ((!has_kind ||
         (int)request->values[0] == (number == SYS_setpriority ? PRIO_PROCESS : IOPRIO_OF_PROCESS)) &&
        (!target || thread_is_sibling(request, target)))
        return LET_PASS;
    return emulation_refuse(request, EPERM,
                            "a process can change only its own priority, limits and processors");
}
