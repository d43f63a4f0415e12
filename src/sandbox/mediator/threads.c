/* The calling thread's memory and folder in /proc. Containers refuse process_vm_readv. */
#include "sandbox/emulation/state.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/kcmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/resolve.h"

/* Opening them costs more than most calls. No thread's number comes round again so soon. */
#define KEPT_TIME (10 * MILLISECOND)

static void forget(struct open_thread *thread)
{
    for (size_t i = 0; thread->id && i < THREAD_PARTS; i++)
        fd_close(&thread->parts[i]);
    thread->id = 0;
}

void threads_forget(struct open_thread threads[static THREADS_KEPT])
{
    for (size_t i = 0; i < THREADS_KEPT; i++)
        forget(&threads[i]);
}

static void forget_memory(const struct request *request)
{
    struct open_thread *thread = &request->threads[request->thread % THREADS_KEPT];
    if (thread->id)
        fd_close(&thread->parts[THREAD_MEMORY]);
}

/* After an exec in a child of vfork, the open memory is the parent's. Only an emulation is told of every
 * exec. */
void thread_end_call(const struct request *request)
{
    struct open_thread *thread = &request->threads[request->thread % THREADS_KEPT];
    if (request->emulation || thread->id != request->thread)
        return;
    forget_memory(request);
    if (!request->is_in_streak)
        forget(thread);
}

static struct open_thread *open_thread(const struct request *request)
{
    struct open_thread *thread = &request->threads[request->thread % THREADS_KEPT];
    if (thread->id == request->thread && request->began < thread->expires)
        return thread;
    char path[32];
    snprintf(path, sizeof path, "/proc/%d", request->thread);
    forget(thread);
    *thread = (struct open_thread){request->thread,
                                   {fd_open(AT_FDCWD, path, O_PATH | O_DIRECTORY, 0, 0), -1, -1, -1, -1},
                                   clock_now() + KEPT_TIME};
    /* Otherwise the thread has died, and this may be another's that got its number. */
    if (thread->parts[THREAD_FOLDER] < 0 ||
        ioctl(request->listener, SECCOMP_IOCTL_NOTIF_ID_VALID, &request->id) < 0)
        forget(thread);
    return thread->id ? thread : NULL;
}

int thread_part(const struct request *request, enum thread_part part)
{
    static const char *const names[THREAD_ARGUMENTS] = {".", "mem", "task"};
    struct open_thread *thread = open_thread(request);
    if (!thread)
        return -EACCES;
    int *fd = &thread->parts[part];
    if (*fd < 0)
        *fd =
            fd_open(thread->parts[THREAD_FOLDER], names[part], part == THREAD_MEMORY ? O_RDWR : O_PATH, 0, 0);
    if (part == THREAD_MEMORY && request->emulation && (*fd == -EACCES || *fd == -EPERM))
        emulation_refuse(
            request, EACCES,
            "a program runs only if stile may read its memory. That takes a program that you may read, and "
            "kernel.yama.ptrace_scope below 2");
    return *fd < 0 ? -EACCES : *fd;
}

int thread_folder(const struct request *request)
{
    return thread_part(request, THREAD_FOLDER);
}

char *thread_name_start(int dir)
{
    return dir == AT_FDCWD ? xstrdup("cwd") : xformat("fd/%d", dir);
}

static char *read_start_by_number(pid_t thread, int dir)
{
    AUTO_FREE char *name = thread_name_start(dir), *link = xformat("/proc/%d/%s", thread, name);
    return resolve_read_link(AT_FDCWD, link);
}

char *thread_read_start(const struct request *request, int dir)
{
    struct open_thread *thread = request->emulation || request->is_in_streak ? open_thread(request) : NULL;
    if (!thread)
        return request->emulation ? NULL : read_start_by_number(request->thread, dir);
    int *link = &thread->parts[THREAD_START];
    if (*link < 0 || thread->start != dir) {
        AUTO_FREE char *name = thread_name_start(dir);
        fd_close(link);
        *link = fd_open(thread->parts[THREAD_FOLDER], name, O_PATH | O_NOFOLLOW, 0, 0);
        thread->start = dir;
    }
    return resolve_read_link(*link, "");
}

/* One of `into` and `from` is NULL. */
static int copy(const struct request *request, uint64_t address, void *into, const void *from, size_t length)
{
    for (bool is_fresh = false;; is_fresh = true) {
        int memory = thread_part(request, THREAD_MEMORY);
        if (memory < 0)
            return memory;
        if ((into ? pread(memory, into, length, (off_t)address)
                  : pwrite(memory, from, length, (off_t)address)) == (ssize_t)length)
            return 0;
        if (is_fresh)
            return -EFAULT;
        /* The memory that is open may be that from before an exec. */
        forget_memory(request);
    }
}

int thread_read(const struct request *request, uint64_t address, void *into, size_t length)
{
    return copy(request, address, into, NULL, length);
}

int thread_write(const struct request *request, uint64_t address, const void *bytes, size_t length)
{
    return copy(request, address, NULL, bytes, length);
}

int status_read_number(int dir, const char *path, const char *label, int base)
{
    char text[512] = "";
    AUTO_CLOSE int fd = fd_open(dir, path, O_RDONLY, 0, 0);
    /* The first line, the program's name, has its line breaks escaped. */
    const char *line = fd >= 0 && read(fd, text, sizeof text - 1) > 0 ? strstr(text, label) : NULL;
    return line ? (int)strtol(line + strlen(label), NULL, base) : -ESRCH;
}

int thread_process(const struct request *request)
{
    return status_read_number(thread_folder(request), "status", "\nTgid:", 10);
}

/* True too if the kernel cannot tell. A parent that may not be inspected, as init may not, has other memory.
 */
static bool may_use_parents_memory(const struct request *request)
{
    int parent = status_read_number(thread_folder(request), "status", "\nPPid:", 10);
    return parent < 0 || syscall(SYS_kcmp, request->thread, request->thread, KCMP_VM, 0, 0) != 0 ||
           syscall(SYS_kcmp, request->thread, parent, KCMP_VM, 0, 0) == 0;
}

/* Open memory can no longer be read after an exec, unless another process still uses it. So it is not kept
 * for a child of vfork, nor at all once clone has shared any in another way. In case of a passing reader,
 * such as ps, it serves only calls from one address. To trap exec would let a signal interrupt that, and
 * would slow every build. */
static int find_kept_memory(const struct request *request)
{
    bool may_keep = request->is_in_streak && !request->rights->streak.has_shared_memory;
    struct open_thread *thread = may_keep ? open_thread(request) : NULL;
    if (thread && !thread->code) {
        thread->code = request->code;
        if (!may_use_parents_memory(request))
            thread->parts[THREAD_ARGUMENTS] = fd_open(thread->parts[THREAD_FOLDER], "mem", O_RDONLY, 0, 0);
    }
    return thread && thread->code == request->code ? thread->parts[THREAD_ARGUMENTS] : -1;
}

int thread_read_argument(struct request *request, uint64_t address, void *into, size_t length)
{
    if (request->emulation)
        return thread_read(request, address, into, length);
    int memory = find_kept_memory(request);
    if (memory >= 0 && pread(memory, into, length, (off_t)address) == (ssize_t)length)
        return 0;
    struct iovec local = {into, length}, remote = {(void *)(uintptr_t)address, length};
    request->read_by_number = true;
    return process_vm_readv(request->thread, &local, 1, &remote, 1, 0) == (ssize_t)length ? 0 : -EFAULT;
}

bool thread_is_sibling(const struct request *request, pid_t thread)
{
    char path[32];
    snprintf(path, sizeof path, "task/%d", thread);
    return thread == request->thread || faccessat(thread_folder(request), path, F_OK, AT_EACCESS) == 0;
}

/* A signal can interrupt a trapped call before the mediator has taken it, and no program expects that of
 * stat: dash takes the file for missing. SIGCHLD is the one signal that comes all the time, so its handler is
 * made to restart calls. */
int thread_restart_after_children(const struct request *request)
{
    struct {
        uint64_t handler, flags;
    } action;
    if (thread_read(request, request->values[1], &action, sizeof action) < 0 || action.flags & SA_RESTART ||
        action.handler <= (uintptr_t)SIG_IGN)
        return LET_PASS;
    action.flags |= SA_RESTART;
    int r = thread_write(request, request->values[1], &action, sizeof action);
    return r < 0 && request->emulation ? r : LET_PASS;
}
