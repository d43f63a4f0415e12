/* System calls that leave errno alone, for a process that shares its memory with another. They return a
 * negative errno on failure. */
#pragma once

#include <sys/syscall.h>

#if defined(__x86_64__)
static inline long kernel_call(long number, long first, long second, long third, long fourth)
{
    register long r10 __asm__("r10") = fourth;
    register long r8 __asm__("r8") = 0;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(first), "S"(second), "d"(third), "r"(r10), "r"(r8)
                     : "rcx", "r11", "cc", "memory");
    return number;
}
#elif defined(__aarch64__)
static inline long kernel_call(long number, long first, long second, long third, long fourth)
{
    register long x8 __asm__("x8") = number;
    register long x0 __asm__("x0") = first;
    register long x1 __asm__("x1") = second;
    register long x2 __asm__("x2") = third;
    register long x3 __asm__("x3") = fourth;
    register long x4 __asm__("x4") = 0;
    __asm__ volatile("svc #0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4) : "cc", "memory");
    return x0;
}
#else
#error "stile runs on x86-64 and aarch64"
#endif

/* 0 or a negative errno. Up to four arguments; the rest, and a fifth, are zero. */
#define KERNEL_TRY(name, ...) KERNEL_TRY_(SYS_##name, __VA_ARGS__, 0, 0, 0, 0)
#define KERNEL_TRY_(number, a, b, c, d, ...) \
    kernel_failure(kernel_call(number, (long)(a), (long)(b), (long)(c), (long)(d)))

static inline int kernel_failure(long result)
{
    return result < 0 ? (int)result : 0;
}
