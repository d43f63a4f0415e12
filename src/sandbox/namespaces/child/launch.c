/* How init starts the runner. They share memory until the runner has become the command, which spares a copy
 * of the address space and its teardown at exec.
 *
 * Someone waits for a one-shot sandbox, so its runner confines itself while init finishes the view. But the
 * out-of-memory killer takes all who share a victim's memory, and spares only a child of vfork. So a runner
 * that could meet its memory limit before exec is done starts last, by vfork: one whose limit is little more
 * than its arguments may take, and a session's, which shares the limit and is built ahead anyway. */
#include "sandbox/namespaces/child/child.h"

#include <linux/futex.h>
#include <linux/sched.h>
#include <signal.h>
#include <sys/mman.h>

#include "base/process.h"
#include "sandbox/namespaces/child/kernel_call.h"

/* execvp may copy the whole argument list onto the stack. Untouched pages cost nothing. */
#define RUNNER_STACK_SIZE EXEC_ARGS_SIZE
#define EARLY_MEMORY_LEAST (4 * EXEC_ARGS_SIZE)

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
#endif
}

static int start_runner(struct child *child, uint64_t flags)
{
    void *stack = mmap(NULL, RUNNER_STACK_SIZE, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
    if (stack == MAP_FAILED)
        return -errno;
    struct clone_args how = {
        .flags = flags | CLONE_VM | CLONE_CLEAR_SIGHAND,
        .child_tid = (uintptr_t)&child->runner_shares_memory,
        .exit_signal = SIGCHLD,
        .stack = (uintptr_t)stack,
        .stack_size = RUNNER_STACK_SIZE,
    };
    if (child->cgroup_fds.clone_into >= 0) {
        how.flags |= CLONE_INTO_CGROUP;
        how.cgroup = (unsigned)child->cgroup_fds.clone_into;
    }
    long pid = clone_runner(&how, child);
    child->runner = (pid_t)pid;
    return kernel_failure(pid);
}

/* Not a private futex: the kernel's wake for CLONE_CHILD_CLEARTID is not one. */
static int await_zero(atomic_uint *word)
{
    while (atomic_load(word)) {
        int r = KERNEL_TRY(futex, word, FUTEX_WAIT, 1, NULL);
        if (r < 0 && r != -EAGAIN && r != -EINTR)
            return r;
    }
    return 0;
}

int child_launch_early(struct child *child)
{
    if (child->plan->shared || child->plan->limits.memory < EARLY_MEMORY_LEAST)
        return 0;
    child->view_is_unfinished = child->runner_shares_memory = 1;
    int r = start_runner(child, CLONE_CHILD_CLEARTID);
    return r < 0 ? r : process_move_to_another_cpu(child->runner);
}

int child_await_view(struct child *child)
{
    return await_zero(&child->view_is_unfinished);
}

int child_launch(struct child *child)
{
    if (!child->runner)
        return start_runner(child, CLONE_VFORK);
    atomic_store(&child->view_is_unfinished, 0);
    int r = KERNEL_TRY(futex, &child->view_is_unfinished, FUTEX_WAKE, 1);
    return r < 0 ? r : await_zero(&child->runner_shares_memory);
}
