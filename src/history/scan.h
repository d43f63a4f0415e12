/* Brings an index up to date with the file system, and copies new content to the store, which must be locked.
 */
#pragma once

#include "history/index.h"
#include "history/watcher.h"

enum keep {
    KEEP_MARKED,   /* only what the index's `marks` chooses */
    KEEP_WORK,     /* also all that is not left out */
    KEEP_ANYTHING, /* whatever its place or size */
};

struct scan {
    struct index *index;
    struct store *store;
    enum keep keep;
    const struct strv *skipped; /* paths that are not looked at; may be NULL */
    struct watcher *watcher;    /* gets each folder that is listed; may be NULL */
    bool own;                   /* see index_set */
    bool overlay;               /* the tree is an overlay's upper folder */

    struct error failure; /* the first thing that could not be read or stored; the scan goes on */
    uint64_t unstored;    /* bytes that the budget had no room for */
    bool new_link;        /* a file has gained a name, and its others may not be known as linked */
    bool remote;          /* a network or FUSE file system was met */
};

enum scan_flag {
    SCAN_TREE = 1 << 0,   /* list a folder, and all beneath it */
    SCAN_REREAD = 1 << 1, /* read a file even if its size and times are as they were */
    SCAN_ROOT = 1 << 2,   /* never left out, whatever its name */
};

/* Looks at one path. False if it could not be reached, and only a scan from the root will do. */
bool scan_path(struct scan *scan, const char *path, unsigned flags);
/* Stores what is at the path now, whatever its place or size, and fills the version. A negative errno on
 * failure. */
MUST_CHECK int scan_capture(struct store *store, const char *path, struct version *version);
