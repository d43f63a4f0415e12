/* Brings an index up to date with the file system, and copies new content to the store, which must be locked.
 */
#pragma once

#include "history/index.h"
#include "history/leftout.h"
#include "history/pending.h"
#include "history/watcher.h"

/* About the most that a file with a copy takes in the index. */
#define SCAN_ENTRY_COST 96

enum keep {
    KEEP_MARKED,   /* only what the index's `marks` chooses */
    KEEP_WORK,     /* also all that is not left out */
    KEEP_ANYTHING, /* whatever its place or size */
};

struct scan {
    struct index *index;
    struct store *store;
    enum keep keep;
    const struct strv *skipped;        /* paths that are not looked at; may be NULL */
    const struct omissions *omissions; /* may be NULL */
    const int *cancel_fd;              /* may be NULL */
    struct watcher *watcher;           /* gets each folder that is listed; may be NULL */
    bool own;                          /* see index_set */
    bool overlay;                      /* the tree is an overlay's upper folder */
    bool defers; /* files to be copied go to `pending`, and reach the index with scan_copy_pending */
    bool clears_oversized; /* folders that are listed lose VERSION_OVERSIZED */

    struct error failure; /* the first thing that could not be read or stored; the scan goes on */
    uint64_t unstored;    /* bytes that the budget had no room for */
    bool new_link;        /* a file has gained a name, and its others may not be known as linked */
    bool remote;          /* a network or FUSE file system was met */
    bool cancelled;       /* it stopped half way, and the index is of no use */
    struct pending pending;
    uint64_t work; /* since the last look at `cancel_fd` */
};

enum scan_flag {
    SCAN_TREE = 1 << 0,   /* list a folder, and all beneath it */
    SCAN_REREAD = 1 << 1, /* read a file even if its size and times are as they were */
    SCAN_ROOT = 1 << 2,   /* never left out, whatever its name */
};

/* Looks at one path. False if it could not be reached, and only a scan from the root will do. */
bool scan_path(struct scan *scan, const char *path, unsigned flags);
/* What the pending files will add to the store. */
uint64_t scan_pending_bytes(const struct scan *scan);
/* Puts the pending files into the index, without copies. They stay pending. */
void scan_note_pending(struct scan *scan);
/* Drops the pending files that `keep` or `omissions` no longer want. Call scan_note_pending first. */
void scan_filter_pending(struct scan *scan);
/* Copies the pending files, and ends `defers`. */
void scan_copy_pending(struct scan *scan);
/* Writes what the store has buffered. Every scan ends with this. */
void scan_finish(struct scan *scan);
/* Stores what is at the path now, whatever its place or size, and fills the version. A negative errno on
 * failure. */
MUST_CHECK int scan_capture(struct store *store, const char *path, struct version *version);
