#include "sandbox/mediator/calls.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/macros.h"

#define FCHMODAT2 452

/* clang-format off */
const struct trapped_call trapped_calls[] = {
    {TRAP_OPEN,     SYS_openat,       295, "dpfm"},
    {TRAP_OPEN,     OLD(SYS_open),      5, "pfm"},
    {TRAP_OPEN,     OLD(SYS_creat),     8, "pm", O_CREAT | O_WRONLY | O_TRUNC},
    {TRAP_OPEN_HOW, SYS_openat2,      437, "dpos"},
    {TRAP_TRUNCATE, SYS_truncate,      92, "pl"},
    {TRAP_TRUNCATE, -1,               193, "plh"},
    {TRAP_CHMOD,    OLD(SYS_chmod),    15, "pm"},
    {TRAP_CHMOD,    SYS_fchmodat,     306, "dpm"},
    {TRAP_CHMOD,    FCHMODAT2,        452, "dpmf"},
    {TRAP_MKDIR,    OLD(SYS_mkdir),    39, "pm"},
    {TRAP_MKDIR,    SYS_mkdirat,      296, "dpm"},
    {TRAP_MKNOD,    OLD(SYS_mknod),    14, "pml"},
    {TRAP_MKNOD,    SYS_mknodat,      297, "dpml"},
    {TRAP_SYMLINK,  OLD(SYS_symlink),  83, "tp"},
    {TRAP_SYMLINK,  SYS_symlinkat,    304, "tdp"},
    {TRAP_UNLINK,   OLD(SYS_unlink),   10, "p"},
    {TRAP_UNLINK,   OLD(SYS_rmdir),    40, "p", AT_REMOVEDIR},
    {TRAP_UNLINK,   SYS_unlinkat,     301, "dpf"},
    {TRAP_LINK,     OLD(SYS_link),      9, "pP"},
    {TRAP_LINK,     SYS_linkat,       303, "dpDPf"},
    {TRAP_RENAME,   OLD(SYS_rename),   38, "pP"},
    {TRAP_RENAME,   SYS_renameat,     302, "dpDP"},
    {TRAP_RENAME,   SYS_renameat2,    353, "dpDPf"},
    {TRAP_CHOWN,    OLD(SYS_chown),    -1, "p"},
    {TRAP_CHOWN,    OLD(SYS_lchown),   -1, "p", AT_SYMLINK_NOFOLLOW},
    {TRAP_CHOWN,    SYS_fchownat,      -1, "dp--f"},
    {TRAP_UMASK,    SYS_umask,         60, "m"},
    {TRAP_PROCESS_SETTING, SYS_sched_setaffinity, 241, ""},
    {TRAP_SHARED_MEMORY,   SYS_clone,             120, ""},

    {TRAP_ACCESS,   OLD(SYS_access),   33, "pm"},
    {TRAP_ACCESS,   SYS_faccessat,    307, "dpm"},
    {TRAP_ACCESS,   SYS_faccessat2,   439, "dpmf"},
    {TRAP_CHDIR,    SYS_chdir,         12, "p"},
    {TRAP_STAT,     SYS_newfstatat,    -1, "dp-f"},
    {TRAP_STAT,     OLD(SYS_stat),     -1, "p"},
    {TRAP_STAT,     OLD(SYS_lstat),    -1, "p", AT_SYMLINK_NOFOLLOW},
    {TRAP_STATX,    SYS_statx,        383, "dpf"},
    {TRAP_LOOK,     -1,               195, "p"},
    {TRAP_LOOK,     -1,               196, "p", AT_SYMLINK_NOFOLLOW},
    {TRAP_LOOK,     -1,               300, "dp-f"},
    {TRAP_EXECUTE,  SYS_execve,        11, "p"},

    {TRAP_READ_LINK,       OLD(SYS_readlink), -1, "p", AT_SYMLINK_NOFOLLOW},
    {TRAP_READ_LINK,       SYS_readlinkat,    -1, "dp", AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH},
    {TRAP_GET_ATTRIBUTE,   SYS_getxattr,      -1, "pn"},
    {TRAP_GET_ATTRIBUTE,   SYS_lgetxattr,     -1, "pn", AT_SYMLINK_NOFOLLOW},
    {TRAP_LIST_ATTRIBUTES, SYS_listxattr,     -1, "p"},
    {TRAP_LIST_ATTRIBUTES, SYS_llistxattr,    -1, "p", AT_SYMLINK_NOFOLLOW},
    {TRAP_SET_TIMES,       SYS_utimensat,     -1, "dq-f"},
    {TRAP_LIST,            SYS_getdents64,    -1, "e"},
    {TRAP_CHILD_HANDLER,   SYS_rt_sigaction,  -1, ""},
};
/* clang-format on */
const size_t trapped_call_count = COUNT(trapped_calls);

static int number_of(const struct trapped_call *call, uint32_t architecture)
{
    return architecture == NATIVE ? call->native : architecture == AUDIT_ARCH_I386 ? call->i386 : -1;
}

const struct trapped_call *trapped_call_find(const struct seccomp_data *data)
{
    for (size_t i = 0; data->nr >= 0 && i < COUNT(trapped_calls); i++)
        if (number_of(&trapped_calls[i], data->arch) == data->nr)
            return &trapped_calls[i];
    return NULL;
}

static struct sock_filter load(size_t offset)
{
    return (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, (uint32_t)offset);
}

static struct sock_filter answer(uint32_t action)
{
    return (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, action);
}

/* A test of one argument. Without a `code` there is none. */
struct condition {
    uint16_t code;
    size_t argument;
    uint32_t value;
    bool traps;    /* if it holds; otherwise if it does not */
    uint32_t mask; /* of the bits that count, unless all do */
};

static struct condition find_condition(const struct trapped_call *call, bool lookups)
{
    size_t flags = strcspn(call->arguments, "f");
    bool has_flags = call->arguments[flags];
    if (call->action == TRAP_OPEN && has_flags && !lookups)
        return (struct condition){BPF_JSET, flags, O_WRONLY | O_RDWR | O_CREAT | O_TRUNC, true};
    if (call->action == TRAP_ACCESS && !lookups)
        return (struct condition){BPF_JSET, strcspn(call->arguments, "m"), W_OK, true};
    /* A thread that names itself is not being held: see streak.c. */
    if (call->action == TRAP_PROCESS_SETTING)
        return (struct condition){BPF_JEQ, 0, 0, false};
    /* Without a path, it is for a file that is open. */
    if (call->action == TRAP_SET_TIMES && !lookups)
        return (struct condition){BPF_JEQ, 1, 0, false};
    /* A process that runs beside its parent, in the same memory: see threads.c. */
    if (call->action == TRAP_SHARED_MEMORY)
        return (struct condition){BPF_JEQ, 0, CLONE_VM, true, CLONE_VM | CLONE_THREAD | CLONE_VFORK};
    /* That is fstat. */
    if ((call->action == TRAP_STAT || call->action == TRAP_STATX) && has_flags)
        return (struct condition){BPF_JSET, flags, AT_EMPTY_PATH, false};
    return (struct condition){call->action == TRAP_CHILD_HANDLER ? BPF_JEQ : 0, 0, SIGCHLD, true};
}

static struct sock_filter *write_call(struct sock_filter *at, const struct trapped_call *call, int number,
                                      bool lookups)
{
    struct condition test = find_condition(call, lookups);
    *at++ = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)number, 0,
                                         test.mask   ? 5
                                         : test.code ? 4
                                                     : 1);
    if (test.code) {
        /* Every architecture here is little-endian. */
        *at++ = load(offsetof(struct seccomp_data, args) + test.argument * sizeof(uint64_t));
        if (test.mask)
            *at++ = (struct sock_filter)BPF_STMT(BPF_ALU | BPF_AND | BPF_K, test.mask);
        *at++ =
            (struct sock_filter)BPF_JUMP(BPF_JMP | test.code | BPF_K, test.value, test.traps, !test.traps);
        *at++ = answer(SECCOMP_RET_ALLOW);
    }
    *at++ = answer(SECCOMP_RET_USER_NOTIF);
    return at;
}

static bool is_always_trapped(enum trapped_action action)
{
    return action <= TRAP_SET_TIMES || action == TRAP_UMASK || action == TRAP_ACCESS ||
           action == TRAP_CHDIR || action == TRAP_PROCESS_SETTING || action == TRAP_SHARED_MEMORY;
}

/* Any other architecture is refused by the command's own filter. */
unsigned short trap_filter_write(struct sock_filter code[static TRAP_FILTER_MAX], bool lookups)
{
    static const uint32_t architectures[] = {NATIVE, AUDIT_ARCH_I386};
    struct sock_filter *at = code;
    for (size_t i = 0; i < COUNT(architectures); i++) {
        *at++ = load(offsetof(struct seccomp_data, arch));
        struct sock_filter *skip = at++;
        *at++ = load(offsetof(struct seccomp_data, nr));
        for (const struct trapped_call *call = trapped_calls; call < trapped_calls + COUNT(trapped_calls);
             call++)
            if (number_of(call, architectures[i]) >= 0 && (lookups || is_always_trapped(call->action)))
                at = write_call(at, call, number_of(call, architectures[i]), lookups);
        *at++ = answer(SECCOMP_RET_ALLOW);
        *skip = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, architectures[i], 0,
                                             (uint8_t)(at - skip - 1));
    }
    *at++ = answer(SECCOMP_RET_ALLOW);
    return (unsigned short)(at - code);
}
