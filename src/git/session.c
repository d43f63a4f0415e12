/* The private git folders of a session, and the thread that keeps them in sync. */
#include "git/session_state.h"

#include <errno.h>
#include <fcntl.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/path.h"
#include "base/thread.h"

/* How often the folders in use are synced. */
#define LIVE_INTERVAL (100 * MILLISECOND)
/* Nearly all that git does changes the top of its folder, so that is looked at in between: after this share
 * of the time since a call began or git was last seen at work, and no sooner than the pause. */
#define GLANCE_SHARE 32
#define GLANCE_PAUSE (2 * MILLISECOND)
#define WAITING_REST 20

void git_lease_sort_new_files(const struct git_lease *lease, struct strv *missed, struct strv *shown)
{
    const struct folder *folder = lease->folder;
    struct git_session *session = lease->session;
    session->find_new_files(session->workspace, &session->new_files_stamp, &session->new_files);
    STRV_FOREACH (path, &session->new_files) {
        bool all_see = !folder->is_joined && strv_has(&lease->seen, path);
        for (const struct git_lease *user = folder->users; user; user = user->next)
            all_see &= strv_has(&user->seen, path);
        strv_add(all_see ? shown : missed, path);
    }
}

enum git_sync_result git_lease_sync(const struct git_lease *lease, struct quarantine *quarantine,
                                    enum git_moment moment, enum git_extent extent)
{
    struct folder *folder = lease->folder;
    AUTO_STRV struct strv missed = {0}, shown = {0};
    git_lease_sort_new_files(lease, &missed, &shown);
    bool corrected = lease->corrected;
    for (const struct git_lease *user = folder->users; user; user = user->next)
        corrected &= user->corrected;
    enum git_sync_result result =
        git_sync(&(struct git_sync_request){quarantine, lease->cleanup, lease->unit, folder->place.path,
                                            &folder->memory, moment, extent, &missed, &shown, corrected});
    if (result == GIT_SPOILT || result == GIT_UNFINISHED)
        folder->retired = true;
    return result;
}

int64_t git_folder_top_time(const struct folder *folder)
{
    struct identity identity;
    AUTO_FREE char *path = path_join(folder->place.path, GIT_PLACE_PRIVATE);
    return identity_read(AT_FDCWD, path, &identity) == 0 ? identity.changed : 0;
}

enum git_sync_result git_lease_sync_live(const struct git_lease *lease, enum git_extent extent)
{
    struct folder *folder = lease->folder;
    struct quarantine quarantine = {lease->session->workspace, &folder->notes, .error = folder->error};
    int64_t began = clock_now(), top_changed = git_folder_top_time(folder);
    enum git_sync_result result = git_lease_sync(lease, &quarantine, GIT_DURING, extent);
    folder->error = quarantine.error;
    quarantine_close(&quarantine);
    folder->top_changed = result == GIT_BUSY ? 0 : top_changed;
    int64_t now = clock_now();
    if (extent == GIT_BOTH_WAYS)
        folder->synced = now;
    /* Syncs must not take up a whole core, least of all those that get nowhere. */
    folder->rests_until = now + (now - began) * (result == GIT_WAITING ? WAITING_REST : 1);
    return result;
}

static void sync_if_due(struct git_session *session, struct folder *folder)
{
    int64_t now = clock_now();
    if (!folder->users || now < folder->rests_until)
        return;
    bool stirred = git_folder_top_time(folder) != folder->top_changed;
    if (stirred && folder->top_changed)
        session->last_activity = now;
    bool due = now >= folder->synced + LIVE_INTERVAL;
    if (stirred || due)
        git_lease_sync_live(folder->users, due ? GIT_BOTH_WAYS : GIT_OUTWARD);
}

static void *keep_in_sync(void *argument)
{
    struct git_session *session = argument;
    pthread_mutex_lock(&session->lock);
    while (!session->closing) {
        int64_t now = clock_now(), pause = GLANCE_PAUSE + (now - session->last_activity) / GLANCE_SHARE;
        int64_t deadline = now + (pause < LIVE_INTERVAL ? pause : LIVE_INTERVAL);
        struct timespec until = {deadline / SECOND, deadline % SECOND * 1000};
        if (!session->running)
            pthread_cond_wait(&session->wake, &session->lock);
        else if (pthread_cond_timedwait(&session->wake, &session->lock, &until) == ETIMEDOUT)
            for (struct folder *folder = session->folders; folder; folder = folder->next)
                sync_if_due(session, folder);
    }
    pthread_mutex_unlock(&session->lock);
    return NULL;
}

int git_session_start_thread(struct git_session *session, struct error *error)
{
    int r = session->started ? 0 : thread_start(&session->thread, NULL, keep_in_sync, session);
    session->started = r == 0;
    return r < 0 ? error_from(error, r, STEP, "cannot start a thread to keep it in sync") : 0;
}

struct git_session *git_session_new(const struct workspace *workspace, git_new_files_finder *find_new_files)
{
    pthread_condattr_t attributes;
    struct git_session *session = xalloc(sizeof *session);
    *session = (struct git_session){workspace, find_new_files, PTHREAD_MUTEX_INITIALIZER};
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&session->wake, &attributes);
    return session;
}

void git_folder_free(struct folder *folder)
{
    if (folder->retired && !folder->abandoned)
        git_place_discard(&folder->place);
    else
        git_place_release(&folder->place, folder->abandoned ? NULL : &folder->memory);
    git_memory_free(&folder->memory);
    strv_free(&folder->notes);
    buf_free(&folder->key);
    free(folder->common);
    free(folder);
}

void git_session_drop_retired(struct git_session *session)
{
    for (struct folder **link = &session->folders, *folder; (folder = *link);) {
        if (folder->retired && !folder->holders) {
            *link = folder->next;
            git_folder_free(folder);
        } else {
            link = &folder->next;
        }
    }
}

void git_session_free(struct git_session *session)
{
    if (!session)
        return;
    pthread_mutex_lock(&session->lock);
    session->closing = true;
    pthread_cond_signal(&session->wake);
    pthread_mutex_unlock(&session->lock);
    if (session->started)
        pthread_join(session->thread, NULL);
    for (struct folder *folder; (folder = session->folders); git_folder_free(folder))
        session->folders = folder->next;
    strv_free(&session->new_files);
    pthread_cond_destroy(&session->wake);
    free(session);
}

void git_session_flush(struct git_session *session)
{
    if (!session->running)
        return;
    pthread_mutex_lock(&session->lock);
    for (struct folder *folder = session->folders; folder; folder = folder->next)
        if (folder->users)
            git_lease_sync_live(folder->users, GIT_BOTH_WAYS);
    pthread_mutex_unlock(&session->lock);
}

void git_recover(struct quarantine *quarantine, const struct cleanup *cleanup, const struct journal *journal)
{
    const struct strv *places = &cleanup->of[CLEANUP_PRIVATE];
    for (size_t unit = 0;
         unit < cleanup->of[CLEANUP_SYNC].count && unit < cleanup->of[CLEANUP_MAIN_TREE].count; unit++) {
        AUTO(git_memory_free) struct git_memory memory = {0};
        struct git_place place = {.owner = -1};
        /* The first release kept a folder for each call with git:write, beside its journal. */
        if (!places->count) {
            place.path = xformat("%s/%zu", journal->folder, unit);
            memory.write_since = 1;
        } else if (unit >= places->count || !git_place_inherit(places->items[unit], &place, &memory)) {
            continue;
        }
        if (git_sync(&(struct git_sync_request){quarantine, cleanup, unit, place.path, &memory, GIT_RECOVERY,
                                                .missed = &cleanup->of[CLEANUP_HELD_NEW],
                                                &(struct strv){0}}) == GIT_UNFINISHED)
            git_place_release(&place, NULL);
        else
            git_place_discard(&place);
    }
}
