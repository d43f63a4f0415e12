/* Edits to protected files that await the operator. They are kept in the state folder, one for each path, and
 * any number of threads and stiles may use them at once. Paths are absolute and clean. Functions that return
 * an int return a negative errno on failure. */
#pragma once

#include <time.h>

#include "base/buf.h"
#include "workspace/quarantine.h"

#define HELD_SIZE_LIMIT (4 * MIB)
#define HELD_COUNT_LIMIT 1024
#define HELD_BUDGET (64 * MIB)

/* What is at a path. A zeroed one is no file. */
struct held_version {
    mode_t mode;              /* S_IFREG with its permissions, or S_IFLNK */
    struct buf bytes;         /* of a symlink, its target */
    struct timespec modified; /* zero if it is not known. It is no part of the edit */
};

/* Follows no symlink. -EINVAL for a folder or a special file, and -EFBIG past the limit. */
MUST_CHECK int held_version_read(int dir, const char *path, struct held_version *version);
/* Of the permissions, only whether it is executable counts. */
bool held_version_equal(const struct held_version *left, const struct held_version *right);
void held_version_free(struct held_version *version);
#define AUTO_HELD_VERSION AUTO(held_version_free)
/* Makes a path hold the version. An existing file is rewritten in place, so that mounts on it stay. */
MUST_CHECK int held_version_write(const struct workspace *workspace, int dir, const char *path,
                                  const struct held_version *version);

/* Gives a file the version's time, so that a build does not take each new copy for a change. */
void held_version_set_time(int dir, const char *path, const struct held_version *version);

struct held_change {
    const char *path;
    const struct held_version *base; /* what the host had when the edit was begun */
    const struct held_version *seen; /* what the call had before it: that, or an earlier edit */
    const struct held_version *edit;
};

/* Replaces any earlier edit of the path. One that the call has not seen goes to the quarantine, with a note.
 * -EFBIG past the size limit, and -EDQUOT if the count or the budget has no room: no edit is dropped for
 * another. */
MUST_CHECK int held_put(struct quarantine *quarantine, const struct held_change *change);
/* Puts a copy in the quarantine. */
MUST_CHECK int held_set_aside(struct quarantine *quarantine, const char *path,
                              const struct held_version *edit);
/* -ENOENT if there is none. */
MUST_CHECK int held_get(const struct workspace *workspace, const char *path, struct held_version *base,
                        struct held_version *edit);
/* The same, if the host has not changed since: it has `host` now. */
bool held_get_current(const struct workspace *workspace, const char *path, const struct held_version *host,
                      struct held_version *edit);
/* Only if it still is that one. */
MUST_CHECK int held_drop(const struct workspace *workspace, const char *path,
                         const struct held_version *edit);
/* Sorted. */
void held_list(const struct workspace *workspace, struct strv *paths);
/* Those that make a file that the host lacks. */
void held_list_new(const struct workspace *workspace, struct strv *paths);
/* The same in the place of what `paths` has. It reads no edit if `stamp` shows that none has changed since.
 */
void held_find_new(const struct workspace *workspace, uint64_t *stamp, struct strv *paths);
/* Whether calls may see an edit of this path, or be told of it. One with another policy may have made it. */
bool held_is_for_calls(const struct workspace *workspace, const char *path);
/* Changes whenever an edit is put or dropped. */
int64_t held_generation(const struct workspace *workspace);

/* The path in a stored record, to be freed, or NULL if the record is damaged. */
char *held_decode(const struct buf *record, struct held_version *base, struct held_version *edit);

/* For a thread that is about to lose the right to read the state folder: the first lists the records without
 * reading them, and the second looks a path up in that list. */
void held_list_names(const struct workspace *workspace, struct strv *names);
bool held_is_among(const struct strv *names, const char *path);

/* A call that was running when the operator applied an edit must not take the file for its own work. The
 * first leaves a mark. The second says whether the host's file is one that was so applied after `since`, in
 * the file system's nanoseconds, and has not changed. */
void held_mark_applied(const struct workspace *workspace, const char *path, const struct held_version *edit);
bool held_was_applied(const struct workspace *workspace, const char *path, int64_t since);

/* Whether this version may be put on the host unasked. It may run git in a sandbox. */
bool held_is_vouched(const struct workspace *workspace, const char *path, const struct held_version *version);

enum held_outcome {
    HELD_UNCHANGED, /* the host has that already */
    HELD_APPLIED,   /* it is the user's own, and now on the host */
    HELD_KEPT,
};

/* What becomes of a call's edit: it is applied if the host still has `base` and the user's own history
 * vouches for it, and is otherwise kept. Returns a held_outcome. It may run git in a sandbox. */
MUST_CHECK int held_offer(struct quarantine *quarantine, const struct held_change *change);
/* Adds the note for the paths that a call's edits were kept for, if there are any. */
void held_note(const struct strv *paths, struct strv *notes);
/* Takes such notes back, once they are no longer true. */
void held_withdraw_notes(struct strv *notes);
