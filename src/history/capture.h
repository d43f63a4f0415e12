/* Reading a file of the tree for its copy. This touches neither the store nor the index, so any thread may.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "history/pending.h"

/* Opens a regular file, and renews its version: status, VERSION_RACY and VERSION_BUSY. `remote` says that
 * leases mean nothing there. -ENOENT if it is no longer a regular file. */
MUST_CHECK int capture_open(int dir, const char *name, bool remote, struct version *version);

/* The open folder of the last path. */
struct parent_cache {
    char *path;
    int fd;
};

/* The folder that holds the path, as nofollow_open_parent gives it. It is not to be closed. */
MUST_CHECK int parent_cache_get(struct parent_cache *cache, const char *path);
void parent_cache_free(struct parent_cache *cache);

/* Opening and reading small files is most of a first checkpoint, so a second thread works ahead. */
struct read_ahead {
    struct pending_file **files;
    size_t count;
    bool remote;
    atomic_size_t next;
    bool threaded;
    pthread_t thread;
};

/* Begins to fill `content` for the small files among these. They must be left alone until the finish. */
void read_ahead_start(struct read_ahead *ahead, struct pending_file **files, size_t count, bool remote);
/* Does what is left. A file that could not be read keeps a NULL `content`. */
void read_ahead_finish(struct read_ahead *ahead);
