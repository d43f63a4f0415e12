/* Makes a private git folder and the real one agree, as far as what a call wrote may cross. */
#pragma once

#include "git/scan.h"
#include "git/table.h"
#include "workspace/cleanup.h"
#include "workspace/quarantine.h"

/* What one sync of a private folder leaves for the next. A zeroed one makes it compare everything. */
struct git_memory {
    int real; /* the real folder, kept open so that no other gets its number */
    bool has_real;
    struct git_stamps private, host;
    struct table transferred; /* the object files and submodules that have crossed, and are still there */
    /* From this time on, in nanoseconds, a call with git:write has been running; 0 if none has. Other changes
     * may only add to history. */
    int64_t write_since;
    /* For each ref that such changes moved: what it held before them, and what they made it. */
    struct table floors;
    struct strv owed;   /* the files that have yet to be made what the host has */
    struct strv staged; /* the protected files whose entries in an index calls have changed */
    char *alternates;   /* as stile wrote them */
    size_t quiet_count; /* how many files have differed from the base since `quiet_since` */
    int64_t quiet_since;
    struct strv marked;      /* the files that git is kept from, as absolute paths */
    bool has_locks;          /* the last sync saw git's lock files in the private folder */
    uint64_t base_additions; /* see struct git_scan */
    uint64_t crossings;      /* counts the changes that have crossed */
};
void git_memory_free(struct git_memory *memory);

enum git_moment {
    GIT_BEFORE,   /* no call is using the folder, and none has since the last sync */
    GIT_DURING,   /* whatever cannot cross as it is waits */
    GIT_AFTER,    /* a call has ended, and others go on */
    GIT_LAST,     /* no call is left */
    GIT_RECOVERY, /* the same, after the folder's stile was killed */
};

enum git_extent {
    GIT_BOTH_WAYS,
    GIT_OUTWARD,  /* the host is looked at only if it has changed what the calls did too */
    GIT_THOROUGH, /* both ways, with the objects that nothing names yet, and without waiting for quiet */
};

struct git_sync_request {
    struct quarantine *quarantine; /* gets the notes and the failure */
    const struct cleanup *cleanup;
    size_t unit; /* the position in CLEANUP_SYNC */
    const char *place;
    struct git_memory *memory;
    enum git_moment moment;
    enum git_extent extent;            /* under GIT_DURING */
    const struct strv *missed, *shown; /* the held new files that some call does not see, and the others */
    bool were_shown;                   /* the others, since the calls began */
};

enum git_sync_result {
    GIT_SYNCED,
    GIT_BEHIND,     /* the calls' changes have crossed, and the host's have to wait a moment */
    GIT_BUSY,       /* git is at work, so nothing crossed */
    GIT_WAITING,    /* something cannot cross while the calls run */
    GIT_SPOILT,     /* the private folder holds what the real one does not, and must serve no further call */
    GIT_UNFINISHED, /* the same, but it must be kept: a later sync can do better, as when a disk has room
                       again */
};

enum git_sync_result git_sync(const struct git_sync_request *request);
