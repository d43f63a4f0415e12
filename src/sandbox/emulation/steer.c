/* A seccomp listener can answer a call or let it go on, but cannot change its arguments. So for a moment the
 * mediator traces the thread, and has it make the call again, with the path /proc/self/fd/N/NAME, where N is
 * the folder that the view leads to. The thread does nothing that the command could not have it do, so no
 * protection rests on this. */
#include "sandbox/emulation/state.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "sandbox/emulation/calls.h"

/* More than the kernel takes. */
#define ARGUMENTS_MAX (1 << 20)
#define AT_CALL (SIGTRAP | 0x80)

struct steered {
    pid_t thread;                     /* 0 once it has died */
    struct user_regs_struct answered; /* just after its own call */
};

/* Sets the thread back to the instruction that made its call, to make this one. */
static void set_call(struct user_regs_struct *registers, long number, const uint64_t values[6])
{
#ifdef __x86_64__
    unsigned long long *places[] = {&registers->rdi, &registers->rsi, &registers->rdx,
                                    &registers->r10, &registers->r8,  &registers->r9};
    for (size_t i = 0; i < COUNT(places); i++)
        *places[i] = values[i];
    registers->rip -= 2;
    registers->rax = (unsigned long long)number;
#else
    memcpy(registers->regs, values, 6 * sizeof *values);
    registers->pc -= 4;
    registers->regs[8] = (unsigned long long)number;
#endif
}

static unsigned long long *result_of(struct user_regs_struct *registers)
{
#ifdef __x86_64__
    return &registers->rax;
#else
    return &registers->regs[0];
#endif
}

static bool move_registers(const struct steered *steered, enum __ptrace_request way,
                           struct user_regs_struct *registers)
{
    return steered->thread &&
           ptrace(way, steered->thread, NT_PRSTATUS, &(struct iovec){registers, sizeof *registers}) == 0;
}

/* Returns the status of its next stop. A thread that execs takes over its process's number, so no number is
 * named. These flags leave out all but the one that this thread traces. */
static int await_stop(struct steered *steered)
{
    int status = 0;
    pid_t thread = steered->thread ? TEMP_FAILURE_RETRY(waitpid(-1, &status, __WCLONE | __WNOTHREAD)) : 0;
    steered->thread = thread > 0 && WIFSTOPPED(status) ? thread : 0;
    return status;
}

/* If the thread is killed meanwhile, ptrace fails, and its death is the next that is heard of it. */
static long make_call(struct steered *steered, long number, const uint64_t values[6])
{
    struct user_regs_struct registers = steered->answered;
    set_call(&registers, number, values);
    move_registers(steered, PTRACE_SETREGSET, &registers);
    for (long edges = 0, signal = 0; edges < 2 && steered->thread;) {
        ptrace(PTRACE_SYSCALL, steered->thread, 0, signal);
        int status = await_stop(steered);
        edges += WSTOPSIG(status) == AT_CALL;
        signal = WSTOPSIG(status) == AT_CALL || status >> 16 ? 0 : WSTOPSIG(status);
    }
    return move_registers(steered, PTRACE_GETREGSET, &registers) ? (long)*result_of(&registers) : -ESRCH;
}

/* Tracing is judged by the real ids, and root in a container has no capability that would stand in for them.
 */
static bool seize(const struct request *request)
{
    const struct mediator_settings *settings = request->settings;
    uid_t uid = getuid();
    gid_t gid = getgid();
    bool is_other = settings->uid != uid;
    if (is_other)
        rights_restore(request->rights);
    bool is_seized = (!is_other || (syscall(SYS_setresgid, settings->gid, -1, -1) == 0 &&
                                    syscall(SYS_setresuid, settings->uid, -1, -1) == 0)) &&
                     ptrace(PTRACE_SEIZE, request->thread, 0, PTRACE_O_TRACESYSGOOD) == 0;
    if (is_other && (syscall(SYS_setresuid, uid, -1, -1) < 0 || syscall(SYS_setresgid, gid, -1, -1) < 0))
        abort();
    return is_seized;
}

/* The pointers to a program's arguments after the first, and the NULL that ends them. */
static int read_later_arguments(const struct request *request, struct buf *pointers)
{
    uint64_t pointer = request->rest[0] ? 1 : 0;
    for (uint64_t i = 0; pointer; i++) {
        int r = i == ARGUMENTS_MAX
                    ? -E2BIG
                    : thread_read(request, request->rest[0] + i * sizeof pointer, &pointer, sizeof pointer);
        if (r < 0)
            return r;
        if (i && pointer)
            buf_add(pointers, &pointer, sizeof pointer);
    }
    buf_add(pointers, &pointer, sizeof pointer);
    return 0;
}

/* Lays out, for the memory at `place`: the arguments' pointers, the words, and last the path. Returns where
 * that is.
 */
static uint64_t lay_out(uint64_t place, const struct strv *words, const struct buf *later, const char *path,
                        struct buf *block)
{
    uint64_t text = place + words->count * sizeof text + later->length;
    STRV_FOREACH (word, words) {
        buf_add(block, &text, sizeof text);
        text += strlen(word) + 1;
    }
    buf_add(block, buf_text(later), later->length);
    STRV_FOREACH (word, words)
        buf_add(block, word, strlen(word) + 1);
    buf_add(block, path, strlen(path) + 1);
    return text;
}

/* The stack may be small, and another thread's memory may lie beneath it. So the path gets memory of its own.
 */
static long call_again(const struct request *request, struct steered *steered, int memory, const char *path,
                       const struct strv *words, const struct buf *later)
{
    AUTO_BUF struct buf sized = {0}, block = {0};
    uint64_t values[6];
    size_t position = (size_t)(request->rest - request->values) - 1;
    lay_out(0, words, later, path, &sized);
    long place = make_call(
        steered, SYS_mmap,
        (uint64_t[]){0, sized.length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1ULL, 0});
    if (place < 0)
        return place;
    memcpy(values, request->values, sizeof values);
    values[position] = lay_out((uint64_t)place, words, later, path, &block);
    if (words->count)
        values[position + 1] = (uint64_t)place;
    values[5] = PASS_MARK;
    long result = pwrite(memory, block.data, block.length, place) == (ssize_t)block.length
                      ? make_call(steered, request->call->native, values)
                      : -EFAULT;
    if (result < 0 || request->call->action != TRAP_EXECUTE)
        make_call(steered, SYS_munmap, (uint64_t[6]){(uint64_t)place, block.length});
    return result;
}

/* A handler must not run on the registers of the calls in between, so signals wait meanwhile. */
static void drive(const struct request *request, int folder, int memory, const char *name,
                  const struct strv *words, const struct buf *later)
{
    struct steered steered = {request->thread};
    uint64_t mask = 0, all = ~0ULL;
    /* It fails if the thread has died, and the one that is traced may then be another that got its number. */
    int number = request_add_descriptor(request, folder, true, false);
    struct seccomp_notif_resp failure = {request->id, .error = number < 0 ? number : -ENOSYS};
    ptrace(PTRACE_INTERRUPT, steered.thread, 0, 0);
    ioctl(request->listener, SECCOMP_IOCTL_NOTIF_SEND, &failure);
    await_stop(&steered);
    if (number >= 0 && move_registers(&steered, PTRACE_GETREGSET, &steered.answered)) {
        AUTO_FREE char *path = xformat("/proc/self/fd/%d/%s", number, name);
        ptrace(PTRACE_GETSIGMASK, steered.thread, sizeof mask, &mask);
        ptrace(PTRACE_SETSIGMASK, steered.thread, sizeof all, &all);
        long result = call_again(request, &steered, memory, path, words, later);
        if (result < 0 || request->call->action != TRAP_EXECUTE) {
            make_call(&steered, SYS_close, (uint64_t[6]){(uint64_t)number});
            *result_of(&steered.answered) = (unsigned long long)result;
            move_registers(&steered, PTRACE_SETREGSET, &steered.answered);
        }
        if (steered.thread)
            ptrace(PTRACE_SETSIGMASK, steered.thread, sizeof mask, &mask);
    }
    while (steered.thread && ptrace(PTRACE_DETACH, steered.thread, 0, 0) < 0)
        await_stop(&steered);
}

/* A process is named after the last part of the path that started it. So a script, or a program behind a
 * symlink, is started through a symlink of the name that was asked for. Returns that one's folder. */
static int open_alias(struct map *map, const struct map_spot *spot, const char *name)
{
    AUTO_FREE char *real = path_clean(spot->entry->real, spot->rest);
    AUTO_CLOSE int folder = faccessat(AT_FDCWD, real, F_OK, AT_EACCESS) < 0 ? -errno : map_open_spare(map);
    return folder < 0 ? folder : symlinkat(real, folder, name) < 0 ? -errno : fd_take(&folder);
}

/* A folder stands for itself where it can, since the one above may be outside the view. */
static int open_way(const struct map_spot *spot, char **name)
{
    int folder = map_open(spot, O_RDONLY | O_DIRECTORY);
    *name = folder < 0 ? NULL : xstrdup(".");
    return folder < 0 ? map_open_parent(spot, O_RDONLY, name) : folder;
}

int steer(struct request *request, const struct operand *operand, const char *title, const struct strv *words)
{
    struct map_spot spot;
    AUTO_BUF struct buf later = {0};
    AUTO_FREE char *name = NULL;
    int r = words ? read_later_arguments(request, &later) : 0;
    if (r < 0 || (r = map_find(request->emulation->map, operand->path, &spot)) < 0)
        return r;
    AUTO_CLOSE int alias = title && !text_equal(title, path_name(spot.inner))
                               ? open_alias(request->emulation->map, &spot, title)
                               : -1;
    AUTO_CLOSE int folder = alias < 0 ? open_way(&spot, &name) : -1;
    AUTO_CLOSE int memory =
        alias < 0 && folder < 0 ? folder : fd_open(thread_folder(request), "mem", O_WRONLY, 0, 0);
    bool is_seized = memory >= 0 && seize(request);
    if (is_seized)
        drive(request, alias < 0 ? folder : alias, memory, alias < 0 ? name : title,
              words ?: &(struct strv){0}, &later);
    if (alias >= 0)
        unlinkat(alias, title, 0);
    if (is_seized || memory < 0)
        return is_seized ? ANSWERED : memory;
    return emulation_refuse(
        request, EACCES,
        "a process that is being traced, as by a debugger, cannot start a program or enter a folder "
        "in /tmp or HOME. Put that in the workspace");
}
