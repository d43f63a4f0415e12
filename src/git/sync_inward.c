/* The host's changes come in together or not at all: a branch that moved without its index would make a
 * call's next commit take the host's back. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"

#include "git/index.h"
#include "git/sync_state.h"

struct arrival {
    struct git_file host;
    bool locked;
    char path[];
};

struct arrivals {
    struct table table;
    struct git_locks locks;
};

static void arrivals_free(struct arrivals *arrivals)
{
    size_t position = 0;
    git_locks_close(&arrivals->locks);
    for (struct arrival *arrival; (arrival = table_next(&arrivals->table, &position));)
        git_file_free(&arrival->host);
    table_free_values(&arrivals->table);
}

static bool is_index(const char *path)
{
    size_t length = git_worktree_prefix(path);
    return text_equal(path + length + (length > 0), "index");
}

static int put_in_base(struct git_sync *sync, const struct git_seen *seen)
{
    struct git_file file = seen->private;
    const struct git_change *change = is_index(seen->path) ? sync_find(sync, seen->path) : NULL;
    /* An index that was merged or cleaned on its way keeps its time, and often its size. */
    if (change && (change->skipped || !git_file_equal(&change->private, &file)))
        file.time = (struct timespec){0};
    return sync_put(sync, sync->base, seen->path, &file);
}

/* The base becomes what the private folder was seen to hold.  */
int sync_update_base(struct git_sync *sync)
{
    for (enum git_pass pass = 0; pass < PASS_COUNT; pass++) {
        size_t position = 0;
        for (const struct git_seen *seen; (seen = table_next(&sync->seen, &position));) {
            bool written = seen->private.present || seen->private.irregular;
            int r = seen->fate == FATE_WAITS || sync_pass_of(seen->path, written) != pass
                        ? 0
                        : put_in_base(sync, seen);
            if (r < 0)
                return r;
        }
    }
    return 0;
}

static bool is_wanted(const struct git_sync *sync, const char *path)
{
    const struct git_seen *seen = table_get(&sync->seen, path);
    return !seen || seen->fate == FATE_FOLLOWS;
}

static void note_difference(void *differs, const struct git_entry *before, const struct git_entry *after)
{
    (void)before;
    (void)after;
    *(bool *)differs = true;
}

/* A call's index comes back with other bytes once its marks have been taken off and put on again. Writing
 * that takes the lock, and a git that runs at that moment would fail. */
static bool is_echo(const struct git_sync *sync, const char *path, const struct git_file *host,
                    const struct git_file *base)
{
    bool differs = false;
    return sync->moment == GIT_DURING && sync_has_marks(sync) && is_index(path) && host->present &&
           base->present && !host->irregular && !base->irregular &&
           git_index_compare(&base->bytes, &host->bytes, sync->format.hash_size, note_difference, &differs) &&
           !differs;
}

static int look_at(struct git_sync *sync, struct arrivals *arrivals, const char *path, struct strv *more)
{
    AUTO_GIT_FILE struct git_file host = {0}, base = {0};
    size_t room = sync->room;
    int r;
    if (table_get(&arrivals->table, path) || !is_wanted(sync, path) ||
        (!sync->marks_changed && sync_looks_unchanged(sync, sync->real, path)))
        return 0;
    if ((r = sync_read(sync, sync->real, path, &host)) < 0 || (r = sync_add_marks(sync, path, &host)) < 0 ||
        (r = sync_read(sync, sync->base, path, &base)) < 0)
        return r;
    sync->room = room;
    /* Such as the socket of a daemon. */
    if (host.irregular && !host.bytes.length)
        host.irregular = false;
    if (git_file_equal(&host, &base) || is_echo(sync, path, &host, &base))
        return 0;
    sync_add_companions(path, &host, more);
    struct arrival *arrival = xalloc(sizeof *arrival + strlen(path) + 1);
    memcpy(arrival->path, path, strlen(path));
    arrival->host = host;
    host = (struct git_file){0};
    table_put(&arrivals->table, arrival->path, arrival);
    return 0;
}

/* git moves a branch while it holds the lock on the index. So an index that is read after the refs, once that
 * lock is gone, fits them. */
static int collect_index(struct git_sync *sync, struct arrivals *arrivals, const char *site)
{
    AUTO_FREE char *path = path_join(site, "index"), *lock = xformat("%s.lock", path);
    if (!sync->impatient && is_wanted(sync, path) &&
        faccessat(sync->real, lock, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
        return sync_stop(sync, EBUSY, "%s is held", lock);
    return look_at(sync, arrivals, path, &sync->host_scan.paths);
}

static int collect_indexes(struct git_sync *sync, struct arrivals *arrivals)
{
    int r = 0;
    if (arrivals->table.count) {
        AUTO_DIR DIR *linked = folder_open(sync->real, "worktrees");
        r = collect_index(sync, arrivals, "");
        for (const struct dirent *entry; r == 0 && linked && (entry = folder_next(linked));) {
            AUTO_FREE char *site = path_join("worktrees", entry->d_name);
            r = collect_index(sync, arrivals, site);
        }
    }
    STRV_FOREACH (path, &sync->host_scan.paths)
        if (r == 0 && is_index(path))
            r = look_at(sync, arrivals, path, &sync->host_scan.paths);
    return r;
}

static int collect(struct git_sync *sync, struct arrivals *arrivals)
{
    struct strv *paths = &sync->host_scan.paths;
    size_t position = 0;
    bool packed_may_differ = false;
    for (const struct git_seen *seen; (seen = table_next(&sync->seen, &position));)
        strv_add(paths, seen->path);
    strv_add_all(paths, &sync->memory->owed);
    STRV_FOREACH (path, paths) {
        int r = text_equal(path, GIT_PACKED) || is_index(path) ? 0 : look_at(sync, arrivals, path, paths);
        if (r < 0)
            return r;
        const struct arrival *arrival = table_get(&arrivals->table, path);
        packed_may_differ |=
            text_equal(path, GIT_PACKED) || (arrival && text_after(path, "refs/") && !arrival->host.present);
    }
    int r = packed_may_differ ? look_at(sync, arrivals, GIT_PACKED, paths) : 0;
    return r < 0 ? r : collect_indexes(sync, arrivals);
}

/* Fails unless the private file is still what the base holds. */
static int lock(struct git_sync *sync, struct arrivals *arrivals, struct arrival *arrival)
{
    AUTO_GIT_FILE struct git_file private = {0}, base = {0};
    size_t room = sync->room;
    int r = git_lock_take(&arrivals->locks, arrival->path);
    arrival->locked = r == 0;
    /* In the second case a file that is about to go stands in the way. */
    if (r < 0 && r != -ENOTDIR)
        return sync_postpone(sync);
    if (sync_looks_unchanged(sync, sync->private, arrival->path))
        return 0;
    if ((r = sync_read(sync, sync->private, arrival->path, &private)) < 0 ||
        (r = sync_read(sync, sync->base, arrival->path, &base)) < 0)
        return r;
    sync->room = room;
    return git_file_equal(&private, &base) ? 0 : sync_postpone(sync);
}

static int lock_all(struct git_sync *sync, struct arrivals *arrivals, struct arrival **sorted)
{
    const struct workspace *workspace = sync->quarantine->workspace;
    AUTO_FREE char *ledger = path_join(sync->place, "private-locks");
    arrivals->locks = (struct git_locks){sync->private, {workspace->uid, workspace->gid, 0755}, -1};
    int r = git_locks_open(&arrivals->locks, ledger, false);
    if (r < 0)
        return error_from(&sync->error, r, "", "cannot write %s", ledger);
    for (; r == 0 && *sorted; sorted++)
        r = lock(sync, arrivals, *sorted);
    return r;
}

static int place(struct git_sync *sync, struct arrivals *arrivals, const struct arrival *arrival)
{
    const struct git_file *host = &arrival->host;
    int r;
    sync_record_arrival(sync, arrival->path);
    if (!arrival->locked || host->irregular)
        r = sync_put(sync, sync->private, arrival->path, host);
    else if (!host->present)
        r = git_lock_delete(&arrivals->locks, arrival->path);
    else if ((r = git_lock_fill(&arrivals->locks, arrival->path, &host->bytes, &host->time, false)) == 0)
        r = git_lock_commit(&arrivals->locks, arrival->path);
    if (r < 0)
        return error_from(&sync->error, r, "", "cannot write %s in %s", arrival->path, sync->private_path);
    return sync_put(sync, sync->base, arrival->path, host);
}

int sync_inward(struct git_sync *sync)
{
    AUTO(arrivals_free) struct arrivals arrivals = {.locks.ledger = -1};
    bool in_use = sync->moment == GIT_DURING || sync->moment == GIT_AFTER;
    int r;
    sync->room = GIT_FILE_LIMIT;
    if ((r = sync_plan_marks(sync, &sync->host_scan.paths)) < 0 || (r = collect(sync, &arrivals)) < 0 ||
        !arrivals.table.count)
        return r;
    AUTO_FREE struct arrival **sorted = (struct arrival **)table_sorted(&arrivals.table);
    if (in_use)
        r = lock_all(sync, &arrivals, sorted);
    for (enum git_pass pass = 0; pass < PASS_COUNT; pass++)
        for (struct arrival **arrival = sorted; r == 0 && *arrival; arrival++)
            if (sync_pass_of((*arrival)->path, (*arrival)->host.present || (*arrival)->host.irregular) ==
                pass)
                r = place(sync, &arrivals, *arrival);
    return r;
}
