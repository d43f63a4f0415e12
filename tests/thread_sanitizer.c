/* Linked into every program of the ThreadSanitizer build, and of no other. It suppresses no report. */
#include <linux/sched.h>
#include <stdarg.h>
#include <stdbool.h>
#include <sys/single_threaded.h>
#include <sys/syscall.h>

/* Weak, since a few programs are built without the sanitizer. */
__attribute__((weak)) void __sanitizer_syscall_pre_impl_fork(void);
__attribute__((weak)) void __sanitizer_syscall_post_impl_fork(long result);
long __real_syscall(long number, ...);
long __wrap_syscall(long number, ...);
const char *__tsan_default_options(void);

#ifndef REPORTS
#define REPORTS "stderr"
#endif

/* Reports go to files, since tests discard standard error and kill servers. This also reaches programs that
 * start with an empty environment. */
const char *__tsan_default_options(void)
{
    return "log_path=" REPORTS ":atexit_sleep_ms=0";
}

/* The runtime cannot see a raw clone3. Unless it is told, the child inherits the locks that other threads
 * held inside the runtime, and may wait for them for ever. */
long __wrap_syscall(long number, ...)
{
    long with[6];
    va_list arguments;
    va_start(arguments, number);
    for (int i = 0; i < 6; i++)
        with[i] = va_arg(arguments, long);
    va_end(arguments);
    bool tells = number == SYS_clone3 && !(((struct clone_args *)with[0])->flags & CLONE_VM) &&
                 __sanitizer_syscall_pre_impl_fork && !__libc_single_threaded;
    if (tells)
        __sanitizer_syscall_pre_impl_fork();
    long result = __real_syscall(number, with[0], with[1], with[2], with[3], with[4], with[5]);
    if (tells)
        __sanitizer_syscall_post_impl_fork(result);
    return result;
}
