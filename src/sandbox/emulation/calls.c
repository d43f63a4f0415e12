#include "sandbox/emulation/calls.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <linux/sockios.h>
#include <signal.h>
#include <stddef.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/kernel.h"
#include "base/macros.h"

#define PASS SECCOMP_RET_ALLOW
#define TRAP SECCOMP_RET_USER_NOTIF
#define FAIL(code) (SECCOMP_RET_ERRNO | (code))
#define ALL 0xffffffffU
#define TYPE_OF_IOCTL 0xff00U
#define TYPE_OF_SOCKET 0xfU

/* Holds if the bits of `mask` in the lower half of an argument are `value`. A zeroed one always holds. */
struct test {
    unsigned argument;
    uint32_t mask, value;
};

#define MARKED            \
    {                     \
        5, ALL, PASS_MARK \
    }
#define HAS(argument, bits)  \
    {                        \
        argument, bits, bits \
    }
/* The upper half of an argument. */
#define UPPER(argument) ((argument) + 8)
#define IS_NULL(argument)       \
    {argument, ALL, 0},         \
    {                           \
        UPPER(argument), ALL, 0 \
    }

/* The first that applies decides, before the calls below are trapped. */
/* clang-format off */
static const struct exception {
    int number;
    uint32_t answer;
    struct test tests[2];
} exceptions[] = {
    /* These are fstat. With a path they give what the threat model does not hide. */
    {SYS_newfstatat,        PASS, {HAS(3, AT_EMPTY_PATH)}},
    {SYS_statx,             PASS, {HAS(2, AT_EMPTY_PATH)}},
    {SYS_openat,            PASS, {MARKED, HAS(2, O_PATH)}},
    {OLD(SYS_open),         PASS, {MARKED, HAS(1, O_PATH)}},
    {SYS_readlinkat,        PASS, {MARKED}},
    {SYS_execve,            PASS, {MARKED}},
    {SYS_execveat,          PASS, {MARKED}},
    {SYS_chdir,             PASS, {MARKED}},
    {SYS_inotify_add_watch, PASS, {MARKED}},
    /* Its flags are in memory. Programs then use openat, as on an older kernel. */
    {SYS_openat2,           FAIL(ENOSYS)},
    {SYS_name_to_handle_at, FAIL(EOPNOTSUPP)},
    /* The mediator's opens would pass by an inner sandbox's rules. */
    {SYS_landlock_create_ruleset, FAIL(ENOSYS)},
    /* Once stile's listener has closed, the kernel would allow another, which could let every call go on. */
    {SYS_seccomp,           FAIL(EBUSY), {HAS(1, SECCOMP_FILTER_FLAG_NEW_LISTENER)}},
    /* The mediator could not read its memory. */
    {SYS_prctl,             FAIL(0), {{0, ALL, PR_SET_DUMPABLE}, {1, ALL, 0}}},

    /* A send must not choose where it goes. */
    {SYS_sendto,            FAIL(EOPNOTSUPP), {HAS(3, MSG_FASTOPEN)}},
    {SYS_sendmsg,           FAIL(EOPNOTSUPP), {HAS(2, MSG_FASTOPEN)}},
    {SYS_sendmmsg,          FAIL(EOPNOTSUPP), {HAS(3, MSG_FASTOPEN)}},
    {SYS_socketpair,        PASS, {{1, TYPE_OF_SOCKET, SOCK_STREAM}}},
    {SYS_socketpair,        PASS, {{1, TYPE_OF_SOCKET, SOCK_SEQPACKET}}},
    {SYS_sendto,            PASS, {IS_NULL(4)}},
    {SYS_recvfrom,          PASS, {IS_NULL(4)}},

    /* Many change a file through a descriptor that may only read it, and no mount refuses that here. */
    {SYS_ioctl,             PASS, {{1, TYPE_OF_IOCTL, TCGETS & TYPE_OF_IOCTL}}},
    {SYS_ioctl,             FAIL(EPERM), {{1, ALL, FIOSETOWN}}},
    {SYS_ioctl,             FAIL(EPERM), {{1, ALL, SIOCSPGRP}}},
    {SYS_ioctl,             PASS, {{1, ~0xffU, SIOCGIFCONF & TYPE_OF_IOCTL}}},
    {SYS_ioctl,             PASS, {{1, ALL, FICLONE}}},
    {SYS_ioctl,             PASS, {{1, ALL, FICLONERANGE}}},
    {SYS_ioctl,             PASS, {{1, ALL, FS_IOC_GETFLAGS}}},
    {SYS_ioctl,             PASS, {{1, ALL, FS_IOC_FSGETXATTR}}},
    {SYS_ioctl,             PASS, {{1, ALL, FS_IOC_FIEMAP}}},
    {SYS_ioctl,             FAIL(ENOTTY)},

    {SYS_rt_sigaction,      PASS, {IS_NULL(1)}},
    {SYS_rt_sigaction,      TRAP, {{0, ALL, SIGCHLD}}},
    {SYS_rt_sigaction,      PASS},
    {SYS_prlimit64,         PASS, {{0, ALL, 0}}},
    {SYS_prlimit64,         PASS, {IS_NULL(2)}},
    {SYS_sched_setaffinity, PASS, {{0, ALL, 0}}},
};

/* Landlock does this from ABI 6. */
static const struct exception signal_exceptions[] = {
    {SYS_fcntl, TRAP, {{1, ALL, F_SETOWN}}},
    {SYS_fcntl, FAIL(EPERM), {{1, ALL, F_SETOWN_EX}}},
    {SYS_fcntl, PASS},
};

/* Beside the mediator's own. */
static const struct trapped_call calls[] = {
    {TRAP_STATFS,           SYS_statfs,            -1, "p"},
    {TRAP_WATCH,            SYS_inotify_add_watch, -1, "-p"},
    {TRAP_EXECUTE,          SYS_execveat,          -1, "dp--f"},
    {TRAP_GETCWD,           SYS_getcwd,            -1, ""},

    {TRAP_CHMOD,            SYS_fchmod,            -1, "em", AT_EMPTY_PATH},
    {TRAP_CHOWN,            SYS_fchown,            -1, "e", AT_EMPTY_PATH},
    {TRAP_SET_TIMES,        OLD(SYS_futimesat),    -1, "dq"},
    {TRAP_SET_TIMES,        OLD(SYS_utimes),       -1, "p"},
    {TRAP_SET_TIMES,        OLD(SYS_utime),        -1, "p"},
    {TRAP_SET_ATTRIBUTE,    SYS_setxattr,          -1, "pn"},
    {TRAP_SET_ATTRIBUTE,    SYS_lsetxattr,         -1, "pn", AT_SYMLINK_NOFOLLOW},
    {TRAP_SET_ATTRIBUTE,    SYS_fsetxattr,         -1, "en", AT_EMPTY_PATH},
    {TRAP_REMOVE_ATTRIBUTE, SYS_removexattr,       -1, "pn"},
    {TRAP_REMOVE_ATTRIBUTE, SYS_lremovexattr,      -1, "pn", AT_SYMLINK_NOFOLLOW},
    {TRAP_REMOVE_ATTRIBUTE, SYS_fremovexattr,      -1, "en", AT_EMPTY_PATH},

    {TRAP_SOCKET,           SYS_socket,            -1, ""},
    {TRAP_SOCKET_PAIR,      SYS_socketpair,        -1, ""},
    {TRAP_SOCKET_OPTION,    SYS_setsockopt,        -1, ""},
    {TRAP_OWN_NAME,         SYS_getsockname,       -1, ""},
    {TRAP_PEER_NAME,        SYS_getpeername,       -1, ""},
    {TRAP_BIND,             SYS_bind,              -1, ""},
    {TRAP_LISTEN,           SYS_listen,            -1, ""},
    {TRAP_CONNECT,          SYS_connect,           -1, ""},
    {TRAP_SEND,             SYS_sendto,            -1, ""},
    {TRAP_RECEIVE,          SYS_recvfrom,          -1, ""},
    {TRAP_RECEIVE_MESSAGE,  SYS_recvmsg,           -1, ""},

    {TRAP_PROCESS_SETTING,  SYS_prlimit64,         -1, ""},
    {TRAP_PROCESS_SETTING,  SYS_setpriority,       -1, ""},
    {TRAP_PROCESS_SETTING,  SYS_ioprio_set,        -1, ""},
    {TRAP_PROCESS_SETTING,  SYS_sched_setattr,     -1, ""},
    {TRAP_PROCESS_SETTING,  SYS_sched_setparam,    -1, ""},
    {TRAP_PROCESS_SETTING,  SYS_sched_setscheduler, -1, ""},
    {TRAP_NEW_GROUP,        SYS_setsid,            -1, ""},
    {TRAP_NEW_GROUP,        SYS_setpgid,           -1, ""},
    {TRAP_SIGNAL,           SYS_kill,              -1, ""},
    {TRAP_SIGNAL,           SYS_tkill,             -1, ""},
    {TRAP_SIGNAL,           SYS_tgkill,            -1, ""},
    {TRAP_SIGNAL,           SYS_rt_sigqueueinfo,   -1, ""},
    {TRAP_SIGNAL,           SYS_rt_tgsigqueueinfo, -1, ""},
    {TRAP_SIGNAL,           SYS_pidfd_send_signal, -1, ""},
    {TRAP_SIGNAL,           SYS_fcntl,             -1, ""},

    /* An id can be guessed, so each call that takes one is here. */
    {TRAP_SHARED_IPC, SYS_shmget, -1, ""},  {TRAP_SHARED_IPC, SYS_shmat, -1, ""},  {TRAP_SHARED_IPC, SYS_shmctl, -1, ""},
    {TRAP_SHARED_IPC, SYS_semget, -1, ""},  {TRAP_SHARED_IPC, SYS_semop, -1, ""},  {TRAP_SHARED_IPC, SYS_semctl, -1, ""},
    {TRAP_SHARED_IPC, SYS_msgget, -1, ""},  {TRAP_SHARED_IPC, SYS_msgsnd, -1, ""}, {TRAP_SHARED_IPC, SYS_msgrcv, -1, ""},
    {TRAP_SHARED_IPC, SYS_msgctl, -1, ""},  {TRAP_SHARED_IPC, SYS_semtimedop, -1, ""},
    {TRAP_SHARED_IPC, SYS_mq_open, -1, ""}, {TRAP_SHARED_IPC, SYS_mq_unlink, -1, ""},
};
/* clang-format on */

const struct trapped_call *emulated_call_find(const struct seccomp_data *data)
{
    const struct trapped_call *call = trapped_call_find(data);
    for (size_t i = 0; !call && i < COUNT(calls); i++)
        if (calls[i].native == data->nr)
            call = &calls[i];
    return call;
}

static struct sock_filter *emit(struct sock_filter *at, uint16_t code, uint32_t value)
{
    *at = (struct sock_filter){.code = code, .k = value};
    return at + 1;
}

/* It finds the call's number loaded, and leaves it so. Every architecture here is little-endian. */
static struct sock_filter *write_exception(struct sock_filter *at, const struct exception *exception)
{
    struct sock_filter *jumps[1 + COUNT(exception->tests)] = {at};
    size_t count = 1;
    if (exception->number < 0)
        return at;
    at = emit(at, BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)exception->number);
    for (const struct test *test = exception->tests; count < COUNT(jumps) && test->mask; test++) {
        at = emit(at, BPF_LD | BPF_W | BPF_ABS,
                  (uint32_t)offsetof(struct seccomp_data, args) + test->argument % 8 * 8 +
                      test->argument / 8 * 4);
        if (test->mask != ALL)
            at = emit(at, BPF_ALU | BPF_AND | BPF_K, test->mask);
        at = emit(jumps[count++] = at, BPF_JMP | BPF_JEQ | BPF_K, test->value);
    }
    at = emit(at, BPF_RET | BPF_K, exception->answer);
    for (size_t i = 1; i < count; i++)
        jumps[i]->jf = (uint8_t)(at - jumps[i] - 1);
    if (count > 1)
        at = emit(at, BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr));
    jumps[0]->jf = (uint8_t)(at - jumps[0] - 1);
    return at;
}

/* A 32-bit program is killed: its calls have other numbers and layouts. */
unsigned short emulated_filter_write(struct sock_filter code[static TRAP_FILTER_MAX], int landlock_abi,
                                     bool listings)
{
    bool traps_signals = landlock_abi < LANDLOCK_ABI_SCOPES;
    struct sock_filter *at = emit(code, BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, arch));
    *at++ = (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, NATIVE, 1, 0);
    at = emit(at, BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS);
    at = emit(at, BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr));
    for (size_t i = 0; i < COUNT(exceptions); i++)
        at = write_exception(at, &exceptions[i]);
    for (size_t i = 0; traps_signals && i < COUNT(signal_exceptions); i++)
        at = write_exception(at, &signal_exceptions[i]);
    struct sock_filter *first = at;
    for (const struct trapped_call *call = calls; call < calls + COUNT(calls); call++)
        if (call->native >= 0 && (call->action != TRAP_SIGNAL || traps_signals))
            at = emit(at, BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)call->native);
    for (const struct trapped_call *call = trapped_calls; call < trapped_calls + trapped_call_count; call++)
        if (call->native >= 0 && call->action != TRAP_SHARED_MEMORY &&
            (call->action != TRAP_LIST || listings))
            at = emit(at, BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)call->native);
    for (; first < at; first++)
        first->jt = (uint8_t)(at - first);
    return (unsigned short)(emit(emit(at, BPF_RET | BPF_K, PASS), BPF_RET | BPF_K, TRAP) - code);
}
