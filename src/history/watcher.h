/* Learns from inotify which paths to look at, so that a warm session need not scan. */
#pragma once

#include <stdbool.h>

#include "base/table.h"

enum dirty_flag {
    DIRTY_TREE = 1 << 0,    /* a folder arrived: all that is in it is new */
    DIRTY_CREATED = 1 << 1, /* the name is new */
    DIRTY_WRITTEN = 1 << 2,
};

struct dirty {
    unsigned flags;
    char path[];
};

struct watcher {
    int fd;               /* -1 while not watching */
    struct table folders; /* by watch descriptor */
    const char *failure;  /* why it gave up, or NULL */
};

void watcher_start(struct watcher *watcher);
/* Gives up for good. */
void watcher_fail(struct watcher *watcher, const char *why);
/* Call it before listing the folder. */
void watcher_add(struct watcher *watcher, int folder, const char *path);
/* Fills the table with a struct dirty for each path that had an event since the last time. Returns whether
 * that is all that can have changed; if not, the tree must be scanned. */
bool watcher_collect(struct watcher *watcher, struct table *dirty);
void watcher_stop(struct watcher *watcher);
