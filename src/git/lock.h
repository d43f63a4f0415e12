/* git's lock files: PATH.lock is made exclusively, filled, and renamed over PATH. Each is written down first,
 * so that the locks of a killed stile can be told from those of a running git. */
#pragma once

#include "base/nofollow.h"

struct git_locks {
    int folder; /* the git folder; not owned */
    struct owner owner;
    int ledger;
    int64_t deadline; /* for waiting on other people's locks */
};

/* Waits for other stiles to finish with a git folder. Closing the result ends the turn. It only spares
 * needless conflicts, so after some seconds, or where it cannot be had, the result is -1. */
int git_lock_turn(const char *common, bool exclusive);

/* Removes the folders above a path that are empty, but for those that git needs. */
void git_prune_folders(int folder, const char *path);

/* Opens the ledger, and removes the locks that it still lists. Unless `patient`, no other's lock is waited
 * for. */
MUST_CHECK int git_locks_open(struct git_locks *locks, const char *ledger, bool patient);
/* Removes the locks that were not committed. */
void git_locks_close(struct git_locks *locks);

/* -EEXIST if someone else keeps holding it. */
MUST_CHECK int git_lock_take(struct git_locks *locks, const char *path);
/* Fills a held lock. `time`, unless NULL, becomes its modification time. If `durable`, the content is on disk
 * before it takes the place of the old. */
MUST_CHECK int git_lock_fill(struct git_locks *locks, const char *path, const struct buf *content,
                             const struct timespec *time, bool durable);
MUST_CHECK int git_lock_commit(struct git_locks *locks, const char *path);
/* Removes the file, its held lock, and the folders that this leaves empty. */
MUST_CHECK int git_lock_delete(struct git_locks *locks, const char *path);
