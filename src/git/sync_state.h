/* Shared by the files that sync a private git folder with the real one. sync.c has the theory. */
#pragma once

#include "git/index.h"
#include "git/lock.h"
#include "git/plumbing.h"
#include "git/rules.h"
#include "git/settings.h"
#include "git/sync.h"

#define GIT_PACKED "packed-refs"
#define GIT_STASH "refs/stash"
#define GIT_STASH_LOG "logs/" GIT_STASH
#define GIT_NEEDS_GRANT \
    "which needs git:write: name that in the terminal tool's `capabilities`, or pass --grant git:write"
#define GIT_TABLE_LIST "reftable/tables.list"

struct git_file {
    bool present;   /* as a regular file */
    bool irregular; /* a symlink, whose target is in `bytes`, a named pipe or the like */
    bool borrowed;  /* `bytes` are another file's, and are only read */
    struct buf bytes;
    struct timespec time;
    int64_t changed; /* ctime, in nanoseconds */
};

/* What becomes of a file in the private folder. */
enum git_fate {
    FATE_FOLLOWS, /* it is made what the host has after the sync */
    FATE_STAYS,   /* it is left as it is, and not looked at again */
    FATE_WAITS,   /* the next sync looks at it again */
};

/* A file in which the private folder differs from the base. All else is judged from these copies, since a
 * running call can change the folder at any time. */
struct git_seen {
    struct git_file base, private;
    enum git_fate fate;
    bool worth_keeping; /* it did not cross, so the quarantine gets a copy */
    char path[];
};

/* A file, or a ref wherever it is stored, that is to cross. */
struct git_change {
    char *path;
    enum git_kind kind;
    struct git_file base, private; /* `private` becomes what is to be written */
    /* HEAD, its branch, the index and the state of an operation cross together or not at all. For those, the
     * folder that holds HEAD, "" or "worktrees/NAME", and its work tree. */
    char *site, *tree;
    char *refusal; /* why it does not cross, which the call is told */
    bool optional; /* only tidying, so it is skipped if the host has been there */
    /* The call packed this ref. Its git may yet remove the loose one, so packed-refs must keep it on both
     * sides. */
    bool packed;
    bool rewrites; /* it is refused because it takes from the ref's history */
    bool locked, skipped;
    bool appends; /* a log that grows in place, under the lock of its ref, as in git */
    size_t host_length;
};

struct git_packed {
    struct git_table refs;
    bool loaded, peeled;
};

struct git_sync {
    struct quarantine *quarantine;
    const struct cleanup *cleanup;
    struct git_memory *memory;
    enum git_moment moment;
    enum git_extent extent;
    bool diverged;  /* the host had changed something that the calls did */
    bool impatient; /* the host's locks have been waited for long enough */
    const char *common, *main_tree, *place, *private_path;
    int real, place_folder, base, private;
    struct git_format format;
    struct git_store store; /* the real objects */
    struct git_scan private_scan, host_scan;
    struct table seen;
    struct git_locks locks;
    struct git_change *changes;
    size_t count, room;  /* `room` is how many more bytes may be read */
    struct strv dropped; /* what will not cross, though the rest does */
    struct strv unlanded_modules;
    struct strv staged; /* the ledger's events for the indexes' changed entries */
    bool dropped_setting, objects_crossed, spoilt, waiting;
    struct listing object_files; /* of the private folder */
    struct strv news;            /* notes that hold only if it does cross */
    struct error error;          /* why nothing crosses */
    struct git_packed base_packed, private_packed, host_packed;
    bool packed_changed;
    struct git_table host_reftable;
    bool by_plumbing; /* the refs of a reftable cross one by one, not as its files */
    const struct strv *missed, *shown;
    bool were_shown;
    struct strv unseen;    /* the records of sync_unseen.c */
    bool marks_changed;    /* so the host's files come in again, even if they are as they were */
    struct strv explained; /* hidden files whose changed entries have a note or a refusal */
};

/* Each returns a negative errno and fills the sync's error. */
#define sync_stop(sync, code, ...) error_set(&(sync)->error, code, "", __VA_ARGS__)
#define sync_postpone(sync) sync_stop(sync, EAGAIN, "git is still at work")
#define sync_hold(sync) sync_stop(sync, EINPROGRESS, "it cannot cross while the call runs")
#define SYNC_FOREACH(change, sync)                       \
    for (struct git_change * (change) = (sync)->changes; \
         (change) && (change) < (sync)->changes + (sync)->count; (change)++)

/* sync.c: fills `format` from a folder's settings. */
MUST_CHECK int sync_read_format(struct git_sync *sync, int folder);

/* sync_files.c */
MUST_CHECK int sync_read(struct git_sync *sync, int folder, const char *path, struct git_file *file);
/* Whether a large file has the size and time of the base's, which spares reading it. Never if that
 * time is zero. */
bool sync_looks_unchanged(const struct git_sync *sync, int folder, const char *path);
/* Replaces or removes a file, without git's locks. */
MUST_CHECK int sync_put(struct git_sync *sync, int folder, const char *path, const struct git_file *file);
/* Adds the paths that change along with this one, without a sign in their folders. */
void sync_add_companions(const char *path, const struct git_file *file, struct strv *paths);
/* Fills `seen`. */
MUST_CHECK int sync_take_snapshot(struct git_sync *sync);
/* The private version of any file, as of the snapshot. */
MUST_CHECK int sync_read_private(struct git_sync *sync, const char *path, struct git_file *file);
void sync_drop(struct git_sync *sync, struct git_seen *seen, const char *what);
struct git_change *sync_add(struct git_sync *sync, const char *path, enum git_kind kind);
struct git_change *sync_find(const struct git_sync *sync, const char *path);
void sync_refuse(struct git_change *change, const char *format, ...) PRINTF(2, 3);
bool git_file_equal(const struct git_file *left, const struct git_file *right);
void git_file_copy(struct git_file *into, const struct git_file *from);
void git_file_set_text(struct git_file *file, const char *text);
void git_file_free(struct git_file *file);
#define AUTO_GIT_FILE AUTO(git_file_free)

/* sync_objects.c */
MUST_CHECK int sync_objects(struct git_sync *sync);
/* Once the objects are there and the changes are collected: lets none change what history appears to hold. */
MUST_CHECK int sync_check_history(struct git_sync *sync);
/* Once no call is left, and all have crossed. */
MUST_CHECK int sync_clear_objects(struct git_sync *sync);

/* sync_modules.c: the git folders of submodules that the call added or initialised. */
MUST_CHECK int sync_modules(struct git_sync *sync);

/* sync_changes.c: sorts what was seen into what may cross and what may not. */
MUST_CHECK int sync_collect(struct git_sync *sync);

/* sync_refs.c. A ref is compared by value, whether it is loose or packed. */
MUST_CHECK int sync_collect_refs(struct git_sync *sync);
void sync_add_ref(struct git_sync *sync, const char *name, const char *base, const char *private,
                  int64_t changed);
/* Whether the ref had this value at the last sync. Never with a reftable. */
bool sync_ref_was(struct git_sync *sync, const char *name, const char *value);
/* Locks the real packed-refs, if that has to change. */
MUST_CHECK int sync_lock_packed(struct git_sync *sync);
MUST_CHECK int sync_read_ref(struct git_sync *sync, const char *name, struct git_file *host);
/* Refuses a new ref "a/b" where the host keeps a ref "a", and the other way round. */
MUST_CHECK int sync_check_ref_name(struct git_sync *sync, struct git_change *change);
/* Once all refs are locked: takes deleted ones out of packed-refs, and packs those that the call packed. */
MUST_CHECK int sync_write_packed(struct git_sync *sync);

/* sync_lists.c: what `git update-server-info` writes. */
MUST_CHECK int sync_collect_lists(struct git_sync *sync);

/* sync_reftable.c */
MUST_CHECK int sync_collect_reftable(struct git_sync *sync);
/* Decides whether the refs cross one by one, and if so reads the host's. */
MUST_CHECK int sync_plan_reftable(struct git_sync *sync);
MUST_CHECK int sync_update_ref(struct git_sync *sync, const struct git_change *change);
/* 1 if the call's stash still has the entries from the oldest up to the commit `newest`, otherwise 0. */
MUST_CHECK int sync_reftable_keeps_stash(struct git_sync *sync, const struct git_change *change,
                                         const char *newest);
/* Adds the commits of the stashes that the call made, the newest first. */
MUST_CHECK int sync_reftable_list_new_stashes(struct git_sync *sync, const struct git_change *change,
                                              struct strv *commits);

/* sync_index.c: checks a changed index, and makes the repositories that it links to harmless. */
MUST_CHECK int sync_check_index(struct git_sync *sync, struct git_change *change);
/* Carries the host's changes to the index over into the call's, or refuses the change. */
MUST_CHECK int sync_merge_index(struct git_sync *sync, struct git_change *change,
                                const struct git_file *host);
/* Runs `git update-index` with one option on the paths or entries in `input`. */
MUST_CHECK int sync_update_index(struct git_sync *sync, struct git_file *index, const char *option,
                                 const struct buf *input);
/* Adds the paths whose entries differ. False if an index cannot be read. */
bool sync_list_staged(const struct git_sync *sync, const struct git_change *change, struct strv *paths);

/* sync_limits.c: refuses what the calls had no right to. */
MUST_CHECK int sync_check_limits(struct git_sync *sync);
bool sync_may_rewrite(const struct git_sync *sync, const struct git_change *change);
/* 1 if the first commit is an ancestor of the second, otherwise 0. */
MUST_CHECK int sync_is_ancestor(struct git_sync *sync, const struct git_file *older,
                                const struct git_file *newer);
/* After the changes have crossed. */
void sync_note_floors(struct git_sync *sync);

/* The order in which files change, so that git finds every ref at any moment. */
enum git_pass {
    PASS_STORES, /* packed-refs and new tables */
    PASS_REMOVALS,
    PASS_WRITES,
    PASS_HEAD, /* without its branch, it would make the next commit a first one */
    PASS_OLD_STORES,
    PASS_COUNT,
};
enum git_pass sync_pass_of(const char *path, bool written);

/* sync_outward.c: locks, merges and writes the changes. */
MUST_CHECK int sync_outward(struct git_sync *sync);
/* sync_inward.c */
MUST_CHECK int sync_update_base(struct git_sync *sync);
/* Brings the host's changes to the private folder. -EBUSY while the host's git is at work. */
MUST_CHECK int sync_inward(struct git_sync *sync);

/* sync_ledger.c: before the changes cross, adds them to the repository's ledger. */
MUST_CHECK int sync_record(struct git_sync *sync);
/* For git_index_compare, with the sync as its context. */
void sync_note_staged(void *context, const struct git_entry *before, const struct git_entry *after);
/* A file of the host's is about to come into the private folder. */
void sync_record_arrival(const struct git_sync *sync, const char *path);

/* sync_unseen.c and sync_unmark.c: the marks that keep git from tracked files that calls cannot see. */
MUST_CHECK int sync_load_unseen(struct git_sync *sync);
bool sync_has_marks(const struct git_sync *sync);
void sync_list_marked(const struct git_sync *sync, struct strv *paths);
/* Decides what is marked, and adds the files that have to come in again for that. */
MUST_CHECK int sync_plan_marks(struct git_sync *sync, struct strv *paths);
/* Makes a file of the host's what the private folder is to have. */
MUST_CHECK int sync_add_marks(struct git_sync *sync, const char *path, struct git_file *file);
/* Once all has come in. */
MUST_CHECK int sync_finish_marks(struct git_sync *sync);
/* From both sides of each change. */
MUST_CHECK int sync_remove_marks(struct git_sync *sync);
/* 1 if the work tree is a sparse checkout even without the marks. */
MUST_CHECK int sync_host_is_sparse(struct git_sync *sync, const char *site);

/* sync_report.c */
/* Keeps the commits of refused refs reachable. */
MUST_CHECK int sync_rescue(struct git_sync *sync);
void sync_report(struct git_sync *sync);
/* Instead, when a disk is full: the private folder is kept as it is, for another try. */
void sync_report_no_room(struct git_sync *sync);
