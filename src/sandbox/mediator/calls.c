#include "sandbox/mediator/calls.h"

#include <fcntl.h>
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
    {TRAP_UMASK,    SYS_umask,         60, "m"},
    {TRAP_LOOK,     OLD(SYS_stat),    195, "p"},
    {TRAP_LOOK,     OLD(SYS_lstat),   196, "p", AT_SYMLINK_NOFOLLOW},
    {TRAP_LOOK,     SYS_newfstatat,   300, "dp-f"},
    {TRAP_LOOK,     SYS_statx,        383, "dpf"},
    {TRAP_ACCESS,   OLD(SYS_access),   33, "pm"},
    {TRAP_ACCESS,   SYS_faccessat,    307, "dpm"},
    {TRAP_ACCESS,   SYS_faccessat2,   439, "dpmf"},
    {TRAP_LOOK,     SYS_chdir,         12, "p"},
    {TRAP_EXECUTE,  SYS_execve,        11, "p"},
};
/* clang-format on */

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

static struct sock_filter *write_call(struct sock_filter *at, const struct trapped_call *call, int number,
                                      bool looks)
{
    bool asks = call->action == TRAP_ACCESS;
    const char *flags =
        (call->action == TRAP_OPEN || asks) && !looks ? strchr(call->arguments, asks ? 'm' : 'f') : NULL;
    *at++ = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)number, 0, flags ? 4 : 1);
    if (flags) {
        /* Every architecture here is little-endian. */
        *at++ =
            load(offsetof(struct seccomp_data, args) + (size_t)(flags - call->arguments) * sizeof(uint64_t));
        *at++ = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K,
                                             asks ? W_OK : O_WRONLY | O_RDWR | O_CREAT | O_TRUNC, 1, 0);
        *at++ = answer(SECCOMP_RET_ALLOW);
    }
    *at++ = answer(SECCOMP_RET_USER_NOTIF);
    return at;
}

/* Any other architecture is refused by the command's own filter. */
unsigned short trap_filter_write(struct sock_filter code[static TRAP_FILTER_MAX], bool looks)
{
    static const uint32_t architectures[] = {NATIVE, AUDIT_ARCH_I386};
    struct sock_filter *at = code;
    for (size_t i = 0; i < COUNT(architectures); i++) {
        *at++ = load(offsetof(struct seccomp_data, arch));
        struct sock_filter *skip = at++;
        *at++ = load(offsetof(struct seccomp_data, nr));
        for (const struct trapped_call *call = trapped_calls; call < trapped_calls + COUNT(trapped_calls);
             call++)
            if (number_of(call, architectures[i]) >= 0 &&
                (looks || call->action < TRAP_LOOK || call->action == TRAP_ACCESS))
                at = write_call(at, call, number_of(call, architectures[i]), looks);
        *at++ = answer(SECCOMP_RET_ALLOW);
        *skip = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, architectures[i], 0,
                                             (uint8_t)(at - skip - 1));
    }
    *at++ = answer(SECCOMP_RET_ALLOW);
    return (unsigned short)(at - code);
}
