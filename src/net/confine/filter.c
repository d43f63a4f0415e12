/* A helper holds connected sockets of the host's network, and a socket stays in the namespace where it was
 * made. So this list and its own are all that keep it from pointing one somewhere else. These calls could,
 * and must never be added: connect, bind, listen, sendmsg, sendmmsg, io_uring, sendto with MSG_FASTOPEN, and
 * setsockopt or ioctl in general. */
#include "net/confine/filter.h"

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/macros.h"

#if defined(__x86_64__)
#define ARCHITECTURE AUDIT_ARCH_X86_64
#elif defined(__aarch64__)
#define ARCHITECTURE AUDIT_ARCH_AARCH64
#else
#error "this filter does not know this CPU family"
#endif

static const struct filter_rule allowed[] = {
    /* Moving bytes */
    {SYS_recvfrom},
    {SYS_recvmsg},
    {SYS_sendto, {{4, MSG_NOSIGNAL}}},
    /* Waiting */
    {SYS_epoll_ctl},
#ifdef SYS_epoll_wait
    {SYS_epoll_wait},
#else
    {SYS_epoll_pwait},
#endif
    {SYS_clock_gettime},
    /* Ending a connection */
    {SYS_shutdown},
    {SYS_setsockopt, {{2, SOL_SOCKET}, {3, SO_LINGER}}},
    {SYS_close},
    /* Memory, none of it executable */
    {SYS_brk},
    {SYS_mmap, {{3, PROT_READ | PROT_WRITE}}},
    {SYS_munmap},
    {SYS_madvise, {{3, MADV_DONTNEED}}},
#ifdef WITH_ASAN
    /* For the shadow of a large block */
    {SYS_madvise, {{3, MADV_NOHUGEPAGE}}},
    {SYS_madvise, {{3, MADV_DONTDUMP}}},
#endif
    {SYS_exit_group},
};

#define LOAD(field) ((struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, field))
#define SKIP_UNLESS(value, count) ((struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, count))
#define RETURN(action) ((struct sock_filter)BPF_STMT(BPF_RET | BPF_K, action))
#define RULE_LENGTH_MAX (2 * FILTER_CONDITIONS_MAX + 3)

/* A rule finds the call's number loaded, and leaves it loaded for the next. Returns its length. */
static size_t compile_rule(const struct filter_rule *rule, struct sock_filter *code)
{
    size_t count = 0, length = 0;
    while (count < FILTER_CONDITIONS_MAX && rule->conditions[count].position)
        count++;
    code[length++] = SKIP_UNLESS(rule->call, count ? 2 * count + 2 : 1);
    for (size_t i = 0; i < count; i++) {
        const struct argument_test *condition = &rule->conditions[i];
        code[length++] = LOAD(offsetof(struct seccomp_data, args) + (condition->position - 1) * 8);
        code[length++] = SKIP_UNLESS(condition->value, 2 * (count - i) - 1);
    }
    code[length++] = RETURN(SECCOMP_RET_ALLOW);
    if (count)
        code[length++] = LOAD(offsetof(struct seccomp_data, nr));
    return length;
}

int filter_load(const struct filter_rule *own, size_t count)
{
    struct sock_filter code[(COUNT(allowed) + FILTER_OWN_RULES_MAX) * RULE_LENGTH_MAX + 5];
    size_t length = 0;
    code[length++] = LOAD(offsetof(struct seccomp_data, arch));
    code[length++] = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ARCHITECTURE, 1, 0);
    code[length++] = RETURN(SECCOMP_RET_KILL_PROCESS);
    code[length++] = LOAD(offsetof(struct seccomp_data, nr));
    for (size_t i = 0; i < count && i < FILTER_OWN_RULES_MAX; i++)
        length += compile_rule(&own[i], code + length);
    for (size_t i = 0; i < COUNT(allowed); i++)
        length += compile_rule(&allowed[i], code + length);
    code[length++] = RETURN(SECCOMP_RET_KILL_PROCESS);
    const struct sock_fprog program = {(unsigned short)length, code};
    return (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program);
}
