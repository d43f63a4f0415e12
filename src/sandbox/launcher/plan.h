/* All that a sandbox is made of. The supervisor builds it; the child only applies it, in order. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buf.h"

/* As the source of MOUNT_BLANK: a named pipe that nobody may open, in place of an empty file. */
#define BLANK_PIPE "hidden-pipe"

enum mount_action {
    MOUNT_FOLDER,     /* make a folder */
    MOUNT_FILE,       /* make a file; `source` is its content */
    MOUNT_EMPTY_FILE, /* make a file to mount on, unless there is one */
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
    MOUNT_SEED,       /* make what VIEW_SEED describes, unless anything is in the way */
    MOUNT_LAYER, /* outside the view: the host's folder here, with changes going to the layers in `source` */
    MOUNT_LAYER_COPY, /* outside the view: that layer, or without `source` the host's folder, with changes
                         going to memory */
    MOUNT_CACHE,      /* bind `source` from a layer, if one has it */
    MOUNT_CACHE_COPY, /* the same, from a layer's copy */
    MOUNT_MIRROR, /* bind what the view has at the relative `source`, so that later mounts show in both places
                   */
    MOUNT_GRANT,  /* let Landlock allow writes beneath */
};

enum mount_flag {
    MOUNT_READ_ONLY = 1 << 0,     /* for a cache: without a layer, the host's folder is shown so */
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
    const char *path;   /* relative to the new root; "." for the root itself */
    const char *source; /* empty where there is none */
};

/* A list of mounts is a `struct buf` in the form in which it is sent: for each step two bytes, for its action
 * and its flags, and then its two strings. `path` is absolute, and `source` may be NULL. */
void mounts_add(struct buf *mounts, enum mount_action action, unsigned flags, const char *path,
                const char *source);
/* Reads the step at `*at` and moves on, or returns false at `end`, where there must be a NUL. */
bool mounts_next(const char **at, const char *end, struct mount_step *step);
