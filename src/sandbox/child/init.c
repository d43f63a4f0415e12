/* Process 1 of a sandbox.
 *
 * It builds the view, then starts the runner, which becomes the command. It stays outside the cgroup, so that
 * no limit can kill it before it has reported. The command cannot reach it: it keeps capabilities that the
 * command lacks, it is not dumpable, and the kernel drops signals to a namespace's init. When it exits, for
 * whatever reason, the kernel kills every process in the sandbox. */
#include "sandbox/child/child.h"

#include <linux/sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* execvp may copy the whole argument list onto the stack. Untouched pages cost nothing. */
#define RUNNER_STACK_SIZE ORDER_SIZE

/* Blocks everything, so that no handler of the supervisor's runs here. The runner undoes it. */
static int block_signals(struct child *child)
{
    (void)child;
    sigset_t all;
    sigfillset(&all);
    if (signal(SIGCHLD, SIG_DFL) == SIG_ERR)
        return -errno;
    return checked(sigprocmask(SIG_SETMASK, &all, NULL));
}

/* Its memory is a copy of the supervisor's. Only after the id maps: they need a dumpable process. */
static int forbid_inspection(struct child *child)
{
    (void)child;
    return checked(prctl(PR_SET_DUMPABLE, 0));
}

static int receive_door(struct child *child)
{
    struct message door;
    int fds[CGROUP_JOIN_MAX + 1];
    size_t count = COUNT(fds);
    int r = child_receive(child, MESSAGE_DOOR, &door, fds, &count);
    if (r < 0)
        return r;
    size_t first = door.door_has_cgroup ? 1 : 0;
    if (count < first || count - first > CGROUP_JOIN_MAX)
        return -EPROTO;
    child->door.clone_into = first ? fds[0] : -1;
    child->door.join_count = (unsigned)(count - first);
    memcpy(child->door.join, fds + first, child->door.join_count * sizeof(int));
    return 0;
}

/* clone3 on a new stack, which glibc does not offer. The new process calls child_run(child). */
static long clone_runner(struct clone_args *how, struct child *child)
{
#if defined(__x86_64__)
    long result = SYS_clone3;
    __asm__ volatile("syscall\n test %%rax, %%rax\n jnz 1f\n mov %%rdx, %%rdi\n call *%%rbx\n 1:"
                     : "+a"(result)
                     : "D"(how), "S"(sizeof *how), "d"(child), "b"(child_run)
                     : "rcx", "r11", "cc", "memory");
    return result;
#elif defined(__aarch64__)
    register long result __asm__("x0") = (long)how;
    register long size __asm__("x1") = sizeof *how;
    register long number __asm__("x8") = SYS_clone3;
    __asm__ volatile("svc #0\n cbnz x0, 1f\n mov x0, %3\n blr %4\n 1:"
                     : "+&r"(result)
                     : "r"(size), "r"(number), "r"(child), "r"(child_run)
                     : "cc", "memory");
    return result;
#else
#error "stile runs on x86-64 and aarch64"
#endif
}

/* Returns when the runner has become the command, or has died. They share memory until then, which spares a
 * copy of the address space and its teardown at exec. */
static long start_runner(struct child *child)
{
    void *stack = mmap(NULL, RUNNER_STACK_SIZE, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
    if (stack == MAP_FAILED)
        return -errno;
    struct clone_args how = {
        .flags = CLONE_VM | CLONE_VFORK | CLONE_CLEAR_SIGHAND,
        .exit_signal = SIGCHLD,
        .stack = (uintptr_t)stack,
        .stack_size = RUNNER_STACK_SIZE,
    };
    if (child->door.clone_into >= 0) {
        how.flags |= CLONE_INTO_CGROUP;
        how.cgroup = (unsigned)child->door.clone_into;
    }
    return clone_runner(&how, child);
}

void child_init(struct child *child)
{
    static const struct child_step steps[] = {
        /* First, so that no other sandbox's pipe or lock stays open through this process. */
        {STEP_DESCRIPTORS, child_isolate_descriptors},
        {STEP_SIGNALS, block_signals},
        {STEP_NAMESPACES, child_make_namespaces},
        {STEP_NETWORK, child_make_network},
        {STEP_IDENTITY, child_map_identity},
        {STEP_PRIVILEGES, forbid_inspection},
        {STEP_LOOPBACK, child_raise_loopback},
        /* Before the mounts, which add their rules to it. */
        {STEP_LANDLOCK, child_landlock_open},
        {STEP_ROOT, child_make_root},
        {STEP_MOUNT, child_mount_all},
        {STEP_PIVOT, child_pivot},
        {STEP_CGROUP, receive_door},
    };
    child_apply(child, steps, COUNT(steps));
    long command = start_runner(child);
    if (command < 0)
        child_fail(child, STEP_RUNNER, (int)command);
    child_reap(child, (pid_t)command);
}
