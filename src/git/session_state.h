/* What session.c shares with lease.c. The functions are called with the session's lock held. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "git/place.h"
#include "git/session.h"

#define STEP "make a private git folder"

struct folder {
    char *common;
    struct buf key;
    struct git_place place;
    struct git_memory memory;
    unsigned holders;
    struct git_lease *users; /* those that have begun */
    bool is_joined;          /* right now, by one more */
    atomic_bool retired;
    bool abandoned;              /* a call may still be running in it */
    int64_t synced, rests_until; /* when the last sync both ways ended, and when the next may begin */
    int64_t top_changed; /* the private folder's own ctime before that sync; 0 if it has to be repeated */
    /* From syncs in the middle of calls, for the next that ends. */
    struct strv notes;
    struct error error;
    struct folder *next;
};

struct git_session {
    const struct workspace *workspace;
    git_new_files_finder *find_new_files;
    pthread_mutex_t lock; /* held throughout a sync */
    pthread_cond_t wake;
    pthread_t thread;
    bool started, closing;
    int64_t last_activity;
    atomic_uint running; /* leases that have begun */
    struct folder *folders;
    struct strv new_files;
    uint64_t new_files_stamp;
};

struct git_lease {
    struct git_session *session;
    struct folder *folder;
    const struct cleanup *cleanup;
    size_t unit;
    bool begun, corrected;
    struct strv seen; /* of the held new files */
    uint64_t crossings;
    struct git_lease *next;
};

/* Of the held new files, those that some call does not see, and the others. */
void git_lease_sort_new_files(const struct git_lease *lease, struct strv *missed, struct strv *shown);
enum git_sync_result git_lease_sync(const struct git_lease *lease, struct quarantine *quarantine,
                                    enum git_moment moment, enum git_extent extent);
/* The same while calls run. Its notes go to the next that ends. */
enum git_sync_result git_lease_sync_live(const struct git_lease *lease, enum git_extent extent);
int64_t git_folder_top_time(const struct folder *folder);
void git_folder_free(struct folder *folder);
MUST_CHECK int git_session_start_thread(struct git_session *session, struct error *error);
void git_session_drop_retired(struct git_session *session);
