/* A call joins the folder that others are using only while all in it can cross. Otherwise the folder is
 * retired: its calls keep it, and go on syncing, and later calls get a new one. So no call obeys a setting
 * that an earlier one planted, or lends its git:write to what an earlier one was not allowed to do. */
#include "git/session_state.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "git/lfs.h"

/* How long a call that starts, and one that ends, waits for another's git to finish a step. */
#define BEGIN_PATIENCE (100 * MILLISECOND)
#define END_PATIENCE SECOND
#define RETRY_PAUSE (5 * MILLISECOND)

static bool may_rewrite(const struct git_lease *lease)
{
    return lease->cleanup->of[CLEANUP_GIT_WRITE].count;
}

static bool has_key(const struct folder *folder, const struct buf *key)
{
    return folder->key.length == key->length && memcmp(folder->key.data, key->data, key->length) == 0;
}

static int find_folder(struct git_session *session, const char *common, const struct git_layout *layout,
                       struct folder **found)
{
    for (struct folder *folder = session->folders; folder; folder = folder->next) {
        if (folder->retired || !text_equal(folder->common, common))
            continue;
        folder->retired = !has_key(folder, &layout->key);
        if (!folder->retired) {
            *found = folder;
            return 0;
        }
    }
    git_session_drop_retired(session);
    struct folder *made = xalloc(sizeof *made);
    int r = git_place_claim(session->workspace, common, layout, &made->place, &made->memory);
    if (r < 0) {
        git_folder_free(made);
        return r;
    }
    made->common = xstrdup(common);
    made->memory.alternates = xstrdup(layout->alternates.data);
    buf_add(&made->key, layout->key.data, layout->key.length);
    made->next = session->folders;
    *found = session->folders = made;
    return 0;
}

int git_lease_open(struct git_session *session, struct cleanup *cleanup, size_t unit, struct view *view,
                   struct git_lease **lease, struct error *error)
{
    const char *common = cleanup->of[CLEANUP_SYNC].items[unit];
    AUTO_GIT_LAYOUT struct git_layout layout = {0};
    struct folder *folder = NULL;
    pthread_mutex_lock(&session->lock);
    int r = git_layout_read(cleanup, unit, &layout);
    if (r == 0 && (r = find_folder(session, common, &layout, &folder)) == 0) {
        folder->holders++;
        git_private_mount(&layout, common, folder->place.path, view);
        strv_add(&cleanup->of[CLEANUP_PRIVATE], folder->place.path);
        *lease = xalloc(sizeof **lease);
        **lease = (struct git_lease){session, folder, cleanup, unit};
    }
    pthread_mutex_unlock(&session->lock);
    if (r == 0)
        return 0;
    AUTO_FREE char *shown = text_visible(common);
    error_from(error, r, STEP, "cannot copy from %s to %s", shown, session->workspace->state);
    return error_remedy(error, "Check the permissions of the one and the free space of the other");
}

bool git_lease_is_current(struct git_lease *lease)
{
    AUTO_GIT_LAYOUT struct git_layout layout = {0};
    return !lease->folder->retired && git_layout_read(lease->cleanup, lease->unit, &layout) == 0 &&
           has_key(lease->folder, &layout.key);
}

static int refresh_idle(struct git_lease *lease, struct error *error)
{
    struct folder *folder = lease->folder;
    bool is_new = !folder->memory.host.folders.count;
    struct quarantine quarantine = {lease->session->workspace, &folder->notes};
    enum git_sync_result result = git_lease_sync(lease, &quarantine, GIT_BEFORE, GIT_BOTH_WAYS);
    quarantine_close(&quarantine);
    if (result == GIT_SYNCED || !is_new)
        return 0;
    AUTO_FREE char *shown = text_visible(quarantine.error.cause);
    error_set(error, quarantine.error.code, STEP, "%s", shown);
    return error_remedy(error, "Check the permissions of the git folder, and the free space in %s",
                        lease->session->workspace->state);
}

void git_lease_catch_up(struct git_lease *lease)
{
    struct folder *folder = lease->folder;
    pthread_mutex_lock(&lease->session->lock);
    /* A failure retires the folder, so the next call makes a new one and meets it again. */
    if (!folder->users && !folder->retired)
        (void)refresh_idle(lease, &(struct error){0});
    pthread_mutex_unlock(&lease->session->lock);
}

static void refresh_shared(struct folder *folder)
{
    enum git_sync_result result;
    int64_t deadline = clock_now() + BEGIN_PATIENCE;
    while (
        ((result = git_lease_sync_live(folder->users, GIT_BOTH_WAYS)) == GIT_BUSY || result == GIT_BEHIND) &&
        clock_now() < deadline)
        usleep(RETRY_PAUSE);
    if (result == GIT_WAITING)
        folder->retired = true;
}

static int join(struct git_lease *lease, struct error *error)
{
    struct folder *folder = lease->folder;
    int r = git_session_start_thread(lease->session, error);
    if (r == 0 && !folder->retired && !folder->users)
        r = refresh_idle(lease, error);
    else if (r == 0 && !folder->retired)
        refresh_shared(folder);
    if (r < 0 || folder->retired)
        return r < 0 ? r : error_set(error, ESTALE, STEP, "it kept changing");
    if (may_rewrite(lease) && !folder->memory.write_since)
        r = git_place_mark(&folder->place, GIT_PLACE_WRITING, &folder->memory.write_since);
    else if (!folder->users)
        r = git_place_mark(&folder->place, GIT_PLACE_ADDING, NULL);
    if (r < 0)
        return error_from(error, r, STEP, "cannot write in %s", folder->place.path);
    lease->begun = true;
    lease->crossings = folder->memory.crossings;
    lease->next = folder->users;
    folder->users = lease;
    lease->session->last_activity = clock_now();
    if (!lease->next) {
        folder->synced = lease->session->last_activity;
        folder->top_changed = git_folder_top_time(folder);
    }
    lease->session->running++;
    pthread_cond_signal(&lease->session->wake);
    return 0;
}

int git_lease_begin(struct git_lease *lease, struct error *error)
{
    pthread_mutex_lock(&lease->session->lock);
    lease->folder->is_joined = true;
    int r = join(lease, error);
    lease->folder->is_joined = false;
    pthread_mutex_unlock(&lease->session->lock);
    return r;
}

void git_lease_tell_new_files(struct git_lease *lease, const struct strv *seen, const struct strv *staged,
                              bool corrected)
{
    const struct strv *marked = &lease->folder->memory.marked;
    AUTO_STRV struct strv missed = {0}, shown = {0};
    bool is_due = false;
    pthread_mutex_lock(&lease->session->lock);
    lease->corrected = corrected;
    strv_free(&lease->seen);
    strv_add_all(&lease->seen, seen);
    git_lease_sort_new_files(lease, &missed, &shown);
    STRV_FOREACH (path, marked)
        is_due |= !strv_has(&missed, path) && !strv_has(&lease->session->workspace->hidden, path);
    STRV_FOREACH (path, staged)
        is_due |= strv_has(&missed, path) && !strv_has(marked, path);
    if (is_due)
        git_lease_sync_live(lease, GIT_BOTH_WAYS);
    pthread_mutex_unlock(&lease->session->lock);
}

bool git_lease_has_marked(struct git_lease *lease, const char *path)
{
    pthread_mutex_lock(&lease->session->lock);
    bool is_marked = strv_has(&lease->folder->memory.marked, path);
    pthread_mutex_unlock(&lease->session->lock);
    return is_marked;
}

void git_lease_lend_lfs(struct git_lease *lease)
{
    const struct workspace *workspace = lease->session->workspace;
    AUTO_FREE char *path = path_join(lease->folder->place.path, GIT_PLACE_PRIVATE);
    AUTO_CLOSE int private = nofollow_open_folder(AT_FDCWD, path);
    if (private >= 0)
        git_lfs_lend(lease->folder->common, private, &(struct owner){workspace->uid, workspace->gid, 0755});
}

static void leave(struct git_lease *lease)
{
    struct git_lease **link = &lease->folder->users;
    while (*link != lease)
        link = &(*link)->next;
    *link = lease->next;
    lease->begun = false;
    lease->session->running--;
}

/* All that a command which has ended did lands now, or is reported, though others go on. */
static void sync_among_others(const struct git_lease *lease, struct quarantine *quarantine)
{
    enum git_sync_result result;
    int64_t deadline = clock_now() + END_PATIENCE;
    while ((result = git_lease_sync(lease, quarantine, GIT_DURING, GIT_THOROUGH)) == GIT_BUSY &&
           clock_now() < deadline)
        usleep(RETRY_PAUSE);
    if (result == GIT_BUSY || result == GIT_WAITING)
        git_lease_sync(lease, quarantine, GIT_AFTER, GIT_THOROUGH);
}

static void take_notes(struct folder *folder, struct quarantine *quarantine)
{
    strv_add_all(quarantine->notes, &folder->notes);
    strv_free(&folder->notes);
    if (folder->error.code && !quarantine->error.code)
        quarantine->error = folder->error;
    else if (folder->error.code)
        strv_add_owned(quarantine->notes, error_message(&folder->error));
    folder->error.code = 0;
}

void git_session_settle(struct git_session *session, bool ran_git, struct strv *notes)
{
    struct quarantine quarantine = {session->workspace, notes};
    pthread_mutex_lock(&session->lock);
    for (struct folder *folder = session->folders; folder; folder = folder->next) {
        if (folder->users && ran_git)
            sync_among_others(folder->users, &quarantine);
        else if (folder->users)
            git_lease_sync_live(folder->users, GIT_BOTH_WAYS);
        take_notes(folder, &quarantine);
    }
    pthread_mutex_unlock(&session->lock);
    if (quarantine.error.code)
        strv_add_owned(notes, error_message(&quarantine.error));
    quarantine_close(&quarantine);
}

static void end_among_others(struct git_lease *lease, struct quarantine *quarantine, bool killed)
{
    struct folder *folder = lease->folder;
    sync_among_others(lease, quarantine);
    /* They may be those of a git that was killed, and would stop every later call. */
    if (killed && folder->memory.has_locks)
        folder->retired = true;
    for (const struct git_lease *other = folder->users; other; other = other->next)
        if (may_rewrite(other))
            return;
    if (folder->memory.write_since && git_place_mark(&folder->place, GIT_PLACE_ADDING, NULL) < 0)
        folder->retired = true;
    folder->memory.write_since = 0;
}

static void end_last(struct git_lease *lease, struct quarantine *quarantine)
{
    struct folder *folder = lease->folder;
    enum git_sync_result result = git_lease_sync(lease, quarantine, GIT_LAST, GIT_THOROUGH);
    folder->memory.write_since = 0;
    /* Another stile, or the next call of this one, finds it through the journal. */
    if (result == GIT_UNFINISHED) {
        git_place_release(&folder->place, NULL);
    } else if (!folder->abandoned &&
               (folder->retired || git_place_mark(&folder->place, GIT_PLACE_IDLE, NULL) < 0)) {
        folder->retired = true;
        git_place_discard(&folder->place);
    }
}

bool git_lease_end(struct git_lease *lease, struct quarantine *quarantine, bool killed)
{
    struct folder *folder = lease->folder;
    if (!lease->begun)
        return false;
    pthread_mutex_lock(&lease->session->lock);
    leave(lease);
    take_notes(folder, quarantine);
    if (folder->users)
        end_among_others(lease, quarantine, killed);
    else
        end_last(lease, quarantine);
    bool landed = folder->memory.crossings != lease->crossings;
    pthread_mutex_unlock(&lease->session->lock);
    return landed;
}

void git_lease_take_staged(struct git_lease *lease, struct strv *paths)
{
    pthread_mutex_lock(&lease->session->lock);
    strv_add_all(paths, &lease->folder->memory.staged);
    strv_free(&lease->folder->memory.staged);
    pthread_mutex_unlock(&lease->session->lock);
}

void git_lease_cancel(struct git_lease *lease)
{
    struct folder *folder = lease->folder;
    struct strv notes = {0};
    struct quarantine quarantine = {lease->session->workspace, &notes, INT64_MAX};
    git_lease_end(lease, &quarantine, false);
    /* They are about the other calls. */
    pthread_mutex_lock(&lease->session->lock);
    strv_add_all(&folder->notes, &notes);
    if (quarantine.error.code)
        folder->error = quarantine.error;
    pthread_mutex_unlock(&lease->session->lock);
    quarantine_close(&quarantine);
    strv_free(&notes);
}

void git_lease_close(struct git_lease *lease)
{
    if (!lease)
        return;
    pthread_mutex_lock(&lease->session->lock);
    if (lease->begun) {
        leave(lease);
        lease->folder->abandoned = true;
        lease->folder->retired = true;
    }
    lease->folder->holders--;
    git_session_drop_retired(lease->session);
    pthread_mutex_unlock(&lease->session->lock);
    strv_free(&lease->seen);
    free(lease);
}
