/* The system calls that the mediator traps. The launcher has this too, so it uses no malloc. */
#pragma once

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __x86_64__
#define NATIVE AUDIT_ARCH_X86_64
#define OLD(number) number
#else
#define NATIVE AUDIT_ARCH_AARCH64
#define OLD(number) (-1)
#endif

enum trapped_action {
    TRAP_OPEN,
    TRAP_OPEN_HOW, /* openat2, whose flags are in memory */
    TRAP_TRUNCATE,
    TRAP_CHMOD,
    TRAP_MKDIR,
    TRAP_MKNOD,
    TRAP_SYMLINK,
    TRAP_UNLINK,
    TRAP_LINK,
    TRAP_RENAME,
    /* These four change only metadata, which a mount guards. */
    TRAP_CHOWN,
    TRAP_SET_TIMES,
    TRAP_SET_ATTRIBUTE,
    TRAP_REMOVE_ATTRIBUTE,
    TRAP_UMASK,
    /* Lookups. An observer is told of those up to TRAP_CHDIR. */
    TRAP_LOOK, /* a 32-bit program's stat */
    TRAP_EXECUTE,
    TRAP_ACCESS,
    TRAP_STAT,
    TRAP_STATX,
    TRAP_CHDIR,
    TRAP_READ_LINK,
    TRAP_GET_ATTRIBUTE,
    TRAP_LIST_ATTRIBUTES,
    TRAP_LIST,
    TRAP_CHILD_HANDLER,
    TRAP_PROCESS_SETTING,
    TRAP_SHARED_MEMORY, /* only with namespaces */
    /* Only without namespaces: */
    TRAP_STATFS,
    TRAP_WATCH,
    TRAP_GETCWD,
    TRAP_SOCKET,
    TRAP_SOCKET_PAIR,
    TRAP_SOCKET_OPTION,
    TRAP_OWN_NAME,
    TRAP_PEER_NAME,
    TRAP_BIND,
    TRAP_LISTEN,
    TRAP_CONNECT,
    TRAP_SEND,
    TRAP_RECEIVE,
    TRAP_RECEIVE_MESSAGE,
    TRAP_SIGNAL,
    TRAP_NEW_GROUP,
    TRAP_SHARED_IPC,
};

struct trapped_call {
    enum trapped_action action;
    int native, i386; /* its numbers; -1 where there is none */
    /* One letter for each argument: d a folder's descriptor, p a path, D and P the second of each, t a
     * symlink's target, f flags, m a mode, l a length, h its upper half, o an open_how, s the size of that,
     * e a descriptor that stands for the path, q a path that may be NULL, n an attribute's name. */
    const char *arguments;
    int flags; /* that it always has */
};

extern const struct trapped_call trapped_calls[];
extern const size_t trapped_call_count;
/* NULL if it is none of them. */
const struct trapped_call *trapped_call_find(const struct seccomp_data *data);

#define TRAP_FILTER_MAX 640
/* Writes the seccomp program that traps them, and returns its length. With `lookups`, also what only reads.
 */
unsigned short trap_filter_write(struct sock_filter code[static TRAP_FILTER_MAX], bool lookups);
