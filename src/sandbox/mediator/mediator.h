/* Performs a command's writes in the roots, and so knows whose they are and can keep them from any name.
 *
 * The command has no Landlock right to write there. A seccomp listener traps each call that could, and a
 * thread of the supervisor copies its arguments once, finds the path in the command's view, asks the rules,
 * and does the work with the command's own permissions. A call about any other place goes on in the kernel,
 * where Landlock judges it again. So nothing rests on memory that the command could change meanwhile.
 *
 * Without namespaces it does far more: see sandbox/emulation. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"
#include "model/view.h"
#include "sandbox/root.h"

/* Where writes go. Paths are the view's. */
struct write_places {
    struct strv direct; /* the command writes there itself */
    struct strv roots, writable;
    struct strv git_folders,
        git_sources;     /* the private ones outside the roots, and where each is on the host */
    struct strv holders; /* writable folders that hold a root, since Landlock's rights are inherited */
    const struct view_entry *mirror; /* or NULL. A write beneath it is judged and made at its source */
};

/* False if Landlock cannot keep the two apart. */
bool write_places_find(const struct view *view, const struct strv *roots, const struct strv *writable,
                       struct write_places *places);
void write_places_free(struct write_places *places);

enum write_verdict {
    WRITE_PLAIN,
    WRITE_TO_DRAFT, /* a private copy takes the write */
    WRITE_REFUSED,
};

/* All run on the mediator's thread. Paths are absolute, and held no symlink a moment ago. */
struct write_rules {
    /* `type` is the S_IFMT of what is to be made there, or 0. Runs with the command's permissions, and so
     * does the next. */
    enum write_verdict (*judge)(void *context, const char *path, mode_t type, bool removes);
    /* Whether anything that is moved to or from beneath this folder could be more than plain. */
    bool (*may_hold_protected)(void *context, const char *folder);
    /* The renaming of this path was refused, since a protected name would come or go. */
    void (*refused)(void *context, const char *path);
    /* Whether a write to this path would go to a draft. It records nothing. */
    bool (*takes_draft)(void *context, const char *path);
    bool (*has_draft)(void *context, const char *path);
    /* Puts the private copy in place ahead of a write. */
    void (*expect_write)(void *context, const char *path);
    /* The command is about to enter this folder. A copy that is mounted later would not be seen from there.
     */
    void (*expect_entry)(void *context, const char *path);
    /* Whether git, which would not bring this private copy back, is only to believe that it has removed it.
     */
    bool (*stays_for_git)(void *context, const char *path);
    /* Whether git, which is about to make this path, does not see that it has a private copy, and may replace
     * that. */
    bool (*yields_to_git)(void *context, const char *path);
    /* Returns the open folder that holds a path's private copy, and sets its name there, to be freed. */
    int (*open_draft)(void *context, const char *path, bool creates, char **name);
    /* After a write has succeeded, and after that if it renamed a folder. Unless it went to a draft, these
     * too run with the command's permissions. `by_git`: the writer is the thread that has locked an index. */
    void (*wrote)(void *context, const char *path, enum write_verdict verdict, bool by_git);
    void (*moved)(void *context, const char *from, const char *to);
    /* Before git locks or writes an index, before a write if the next says so, and every so often. */
    void (*settle)(void *context, bool now);
    bool (*is_behind)(void *context, bool is_other_thread); /* than the one that wrote last */
    void *context;
};

enum path_use {
    USE_READ,
    USE_READ_MISSING,
    USE_WRITE,
    USE_WRITE_MISSING, /* not even its folder is there */
    USE_WRITE_READ_ONLY,
};

/* Told of each path that the command names, without its symlinks, on the mediator's thread. The command can
 * mislead it, so nothing may be decided by that. */
struct path_observer {
    void (*saw)(void *context, const char *path, enum path_use use);
    void *context;
};

/* What mounts cannot do: show a file where the host has none, or make a name look absent. A mediator does
 * that for a command whose lookups are trapped. Only its own thread may change them, through the rules. */
struct corrections {
    struct strv added, copies; /* each file, and where on the host its content is */
    struct strv removed;
};

/* Without a copy, the path is removed. */
void corrections_add(struct corrections *corrections, const char *path, const char *copy);
void corrections_free(struct corrections *corrections);

/* Two files that the workspace's mediators lock, each through its own open. */
struct turn_files {
    int lock, presence;
};

struct mediator_settings {
    struct view_root root;       /* it stays the caller's, as do the next three */
    struct emulation *emulation; /* NULL with namespaces */
    const struct write_places *places;
    const struct write_rules *rules;
    uid_t uid;
    gid_t gid;
    uint64_t file_size;             /* the command's limit, or LIMIT_NONE */
    const struct turn_files *turns; /* needed with rules; the caller's too */

    /* Both may be NULL. With neither rules nor an emulation, they are all that it does. */
    const struct path_observer *observer;
    const struct corrections *corrections; /* they need `places` */
};

struct mediator;

/* Takes over the listener, also on failure. The command's trapped calls then fail. */
MUST_CHECK int mediator_start(int listener, const struct mediator_settings *settings,
                              struct mediator **mediator, struct error *error);
/* Returns once no rule is running. Accepts NULL. */
void mediator_stop(struct mediator *mediator);

/* Before this process stops: waits up to a second until its mediators hold up no other stile's writes. If it
 * is true, they make no write until the second is called. */
MUST_CHECK bool mediators_pause(void);
void mediators_resume(void);
