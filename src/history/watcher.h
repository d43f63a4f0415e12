/* Learns from inotify which paths to look at, so that a warm session need not scan. */
#pragma once

#include <stdbool.h>

#include "base/table.h"
#include "history/written.h"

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
    struct written written;
};

#define WATCHER_STOPPED ((struct watcher){.fd = -1, .written.fd = -1})

enum watcher_news {
    WATCHER_COMPLETE,
    WATCHER_NAMES_GONE, /* names came and went: the files that `written` includes may have changed too */
    WATCHER_INCOMPLETE, /* the tree must be scanned */
};

void watcher_start(struct watcher *watcher);
/* Gives up for good. */
void watcher_fail(struct watcher *watcher, const char *why);
/* Call it before listing the folder. `new_device` says that it may be on another file system than the last.
 */
void watcher_add(struct watcher *watcher, int folder, const char *path, bool new_device);
/* Fills the table with a struct dirty for each path that had an event since the last time. */
enum watcher_news watcher_collect(struct watcher *watcher, struct table *dirty);
void watcher_stop(struct watcher *watcher);
