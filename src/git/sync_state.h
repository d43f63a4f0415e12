/* Shared by the files that sync a private git folder to the real one. sync.c has the theory. */
#pragma once

#include "git/lock.h"
#include "git/rules.h"
#include "git/settings.h"
#include "workspace/cleanup.h"
#include "workspace/quarantine.h"

struct git_file {
    bool present;
    struct buf bytes;
};

struct git_change {
    char *path;
    enum git_kind kind;
    struct git_file base, private; /* `private` becomes what is to be written */
    struct timespec time;          /* of `private` */
    char *tree;                    /* for an index: its work tree */
    bool optional;                 /* only tidying, so it is skipped if the host has been there */
    bool locked, skipped;
};

struct git_sync {
    struct quarantine *quarantine;
    const struct cleanup *cleanup;
    const char *common, *main_tree, *private_path;
    int real, base, private;
    struct listing base_files, private_files;
    struct git_locks locks;
    struct git_change *changes;
    size_t count, room; /* `room` is how many more bytes may be read */
    struct git_format format;
    struct strv dropped; /* what will not land, though the rest does */
    bool dropped_setting;
    struct strv news;   /* notes that hold only if it does land */
    struct error error; /* why nothing lands */

    struct git_table private_packed, host_packed;
    bool private_peeled, host_peeled, packed_changed;
};

/* Each returns a negative errno and fills the sync's error. */
#define sync_stop(sync, code, ...) error_set(&(sync)->error, code, "", __VA_ARGS__)
MUST_CHECK int sync_read(struct git_sync *sync, int folder, const char *path, struct git_file *version);
struct git_change *sync_add(struct git_sync *sync, const char *path, enum git_kind kind);
bool git_file_equal(const struct git_file *left, const struct git_file *right);
void git_file_free(struct git_file *version);
#define AUTO_GIT_FILE AUTO(git_file_free)

/* sync_objects.c */
MUST_CHECK int sync_objects(struct git_sync *sync);
/* Once the objects are there and the changes are collected: lets none change what history appears to hold. */
MUST_CHECK int sync_check_history(struct git_sync *sync);

/* sync_changes.c: compares the private folder with the base. */
MUST_CHECK int sync_collect(struct git_sync *sync);

/* sync_refs.c. A ref is compared by value, whether it is loose or packed. */
MUST_CHECK int sync_collect_refs(struct git_sync *sync);
/* Locks and reads the real packed-refs, if any ref changes. */
MUST_CHECK int sync_lock_packed(struct git_sync *sync);
MUST_CHECK int sync_read_ref(struct git_sync *sync, const char *name, struct git_file *host);
/* Once all refs are locked: takes deleted ones out of packed-refs, and packs those that the call packed. */
MUST_CHECK int sync_write_packed(struct git_sync *sync);

/* sync_index.c: checks a changed index, and makes the repositories that it links to harmless. */
MUST_CHECK int sync_check_index(struct git_sync *sync, struct git_change *change);
bool sync_same_staged(const struct git_sync *sync, const struct git_file *left, const struct git_file *right);
