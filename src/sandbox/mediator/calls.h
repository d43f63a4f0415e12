/* The system calls that the mediator traps. The launcher has this too, so it uses no malloc. */
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <stdint.h>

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
    TRAP_UMASK,
    /* Only for an observer: */
    TRAP_LOOK,
    TRAP_EXECUTE,
};

struct trapped_call {
    enum trapped_action action;
    int native, i386; /* its numbers; -1 where there is none */
    /* One letter for each argument: d a folder's descriptor, p a path, D and P the second of each, t a
     * symlink's target, f flags, m a mode, l a length, h its upper half, o an open_how, s the size of that.
     */
    const char *arguments;
    int flags; /* that it always has */
};

/* NULL if it is none of them. */
const struct trapped_call *trapped_call_find(const struct seccomp_data *data);

#define TRAP_FILTER_MAX 256
/* Writes the seccomp program that traps them, and returns its length. With `looks`, also what only reads. */
unsigned short trap_filter_write(struct sock_filter code[static TRAP_FILTER_MAX], bool looks);
