/* All that a sandbox is made of. The supervisor builds it; the child only applies it, in order. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "model/limits.h"

enum mount_action {
    MOUNT_FOLDER,     /* make a folder */
    MOUNT_FILE,       /* make a file; `source` is its content */
    MOUNT_LINK,       /* make a link; `source` is its target */
    MOUNT_SYSTEM,     /* bind `source`, which only root can change; a relative one is in the view */
    MOUNT_PROC,       /* a new /proc */
    MOUNT_FREEZE,     /* make every mount so far read-only */
    MOUNT_THAW,       /* make one mount writable again */
    MOUNT_SEAL,       /* make one mount read-only */
    MOUNT_PTS,        /* a new /dev/pts */
    MOUNT_BIND,       /* bind the host's `source` */
    MOUNT_REBIND,     /* bind what the view has here onto itself */
    MOUNT_SCRATCH,    /* an empty folder in memory, which `source` names */
    MOUNT_BLANK,      /* an empty file, which `source` names */
    MOUNT_OVERLAY,    /* the host's folder here, with changes going to "upper" in the host's `source` */
    MOUNT_DISPOSABLE, /* the host's `source`, with changes going to memory */
    MOUNT_GRANT,      /* let Landlock allow writes beneath */
};

enum mount_flag {
    MOUNT_READ_ONLY = 1 << 0,
    MOUNT_ON_NEW_FOLDER = 1 << 1, /* make the mount point first */
    MOUNT_ON_NEW_FILE = 1 << 2,
    MOUNT_UNTRUSTED = 1 << 3,  /* what is made lies where commands write: anything may be in its way */
    MOUNT_SHARED = 1 << 4,     /* scratch space that a session's calls share */
    MOUNT_OPTIONAL = 1 << 5,   /* a cover for what may not exist */
    MOUNT_SOCKETS = 1 << 6,    /* the grant covers unix sockets that other processes made */
    MOUNT_FILES_ONLY = 1 << 7, /* the grant covers writing to what exists, and no more */
};

struct mount_step {
    enum mount_action action;
    unsigned flags;
    char *path; /* relative to the new root; "." for the root itself */
    char *source;
};

struct shared_namespaces;

struct mounts {
    struct mount_step *steps;
    size_t count;
};

/* Copies the strings. `path` is absolute. */
void mounts_add(struct mounts *mounts, enum mount_action action, unsigned flags, const char *path,
                const char *source);
void mounts_free(struct mounts *mounts);

/* All but the mounts. */
struct plan {
    uid_t uid; /* who the command runs as */
    gid_t gid;
    int landlock_abi; /* 0: waived */
    struct limits limits;
    uint64_t scratch_size;
    const struct shared_namespaces *shared; /* NULL: the sandbox has all namespaces to itself */
    bool own_network;                       /* with `shared`: a network namespace of its own all the same */
};
