/* A sync is a three-way merge between the private folder, the real one, and a base that holds what both had
 * at the last sync.
 *
 * Objects go out first, since adding them cannot hurt. Every other change is then locked as git would lock
 * it, compared with the host's version, and written. What the host changed comes in afterwards, under the
 * same locks in the private folder. A change that the host already has is no conflict, so a sync that was
 * killed can simply be repeated. */
#include "git/sync.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "git/private.h"
#include "git/sync_state.h"
#include "git/worktrees.h"

/* A failure with less room than this is put down to the disk. */
#define ROOM_LEAST MIB
/* How long the host's git is given to finish what it is doing. */
#define HOST_PATIENCE (250 * MILLISECOND)
#define HOST_PAUSE (5 * MILLISECOND)

static const char *const skeleton[] = {"rr-cache", "refs",         "refs/heads", "refs/tags",
                                       "info",     "objects/pack", NULL};

/* The user may put another in its place while a call runs. The first sync is before any call. */
static bool is_same_repository(const struct git_sync *sync)
{
    struct git_memory *memory = sync->memory;
    if (!memory->has_real)
        memory->has_real = (memory->real = fd_open(sync->real, ".", O_PATH, 0, 0)) >= 0;
    return memory->has_real && fd_is_at(memory->real, sync->real, "");
}

static int open_folders(struct git_sync *sync)
{
    struct stat status;
    sync->place_folder = fd_open(AT_FDCWD, sync->place, O_PATH | O_DIRECTORY, 0, 0);
    AUTO_CLOSE int handle = sync->place_folder < 0
                                ? sync->place_folder
                                : fd_open(sync->place_folder, GIT_PLACE_PRIVATE, O_PATH | O_DIRECTORY, 0, 0);
    nofollow_reclaim(handle);
    sync->private = handle < 0 ? handle : nofollow_open_folder(handle, "");
    sync->base = fd_open(sync->place_folder, GIT_PLACE_BASE, O_RDONLY | O_DIRECTORY, 0, 0);
    sync->real = sync->locks.folder = nofollow_open_folder(AT_FDCWD, sync->common);
    if (sync->private < 0 || sync->base < 0)
        return error_from(&sync->error, sync->private < 0 ? sync->private : sync->base, "", "cannot open %s",
                          sync->place);
    if (sync->real >= 0 && !is_same_repository(sync)) {
        fd_close(&sync->real);
        sync->real = sync->locks.folder = -ENOENT;
    }
    if (sync->real < 0 || fstat(sync->real, &status) < 0)
        return sync_stop(sync, ENOENT, "the git folder is gone, or another has its place");
    sync->locks.owner =
        (struct owner){sync->quarantine->workspace->uid, status.st_gid, status.st_mode & ALLPERMS};
    return sync_load_unseen(sync);
}

int sync_read_format(struct git_sync *sync, int folder)
{
    AUTO_GIT_FILE struct git_file config = {0};
    int r = sync_read(sync, folder, "config", &config);
    sync->format = git_settings_format(&config.bytes);
    sync->store.hash_size = sync->format.hash_size;
    return r;
}

static int scan(struct git_sync *sync, struct git_scan *scan, int folder, const struct git_stamps *before)
{
    *scan =
        (struct git_scan){folder, sync->base, folder == sync->private, before, sync->memory->base_additions};
    int r = git_scan(scan);
    return r < 0 ? error_from(&sync->error, r, "", "cannot read %s",
                              scan->is_private ? sync->private_path : sync->common)
                 : 0;
}

static int send_changes(struct git_sync *sync)
{
    int r;
    if (sync->moment != GIT_DURING)
        git_worktrees_unalias(sync->quarantine, sync->private, sync->common);
    if ((r = scan(sync, &sync->private_scan, sync->private, &sync->memory->private)) < 0)
        return r;
    sync->memory->has_locks = sync->private_scan.locks.count;
    if ((r = sync_take_snapshot(sync)) < 0)
        return r;
    if (sync->moment == GIT_DURING && !sync->seen.count && sync->extent != GIT_THOROUGH)
        return 0;
    /* git is between two steps that belong together. */
    if (sync->moment == GIT_DURING && sync->seen.count && sync->memory->has_locks)
        return sync_postpone(sync);
    if ((r = sync_read_format(sync, sync->base)) < 0)
        return r;
    AUTO_CLOSE int turn = sync->seen.count ? git_lock_turn(sync->common, true) : -1;
    if ((r = sync_objects(sync)) < 0 || (r = sync_modules(sync)) < 0 || !sync->seen.count)
        return r;
    if ((r = sync_collect(sync)) < 0 || (r = sync_check_history(sync)) < 0 ||
        (r = sync_check_limits(sync)) < 0)
        return r;
    return (r = sync_record(sync)) < 0 ? r : sync_outward(sync);
}

static bool looks_at_host(const struct git_sync *sync)
{
    return sync->moment != GIT_LAST &&
           (sync->extent != GIT_OUTWARD || sync->diverged || sync->memory->owed.count);
}

static int receive_changes(struct git_sync *sync)
{
    /* Not in the middle of another stile's sync. */
    AUTO_CLOSE int turn = git_lock_turn(sync->common, false);
    int r = sync_update_base(sync);
    /* The next call's sync brings in the rest, or the next that goes both ways. */
    if (r == 0 && !looks_at_host(sync)) {
        sync->impatient = true;
        return sync_inward(sync);
    }
    for (int64_t deadline = clock_now() + HOST_PATIENCE; r == 0; usleep(HOST_PAUSE)) {
        sync->impatient = clock_now() > deadline;
        git_scan_free(&sync->host_scan);
        if ((r = scan(sync, &sync->host_scan, sync->real, &sync->memory->host)) < 0 ||
            (r = sync_inward(sync)) != -EBUSY || sync->impatient)
            break;
        r = 0;
    }
    return r;
}

/* git needs these, and a sync copies only files. */
static void make_skeleton(const struct git_sync *sync)
{
    const struct workspace *workspace = sync->quarantine->workspace;
    for (const char *const *path = skeleton; *path; path++) {
        struct identity real;
        if (faccessat(sync->private, *path, F_OK, AT_SYMLINK_NOFOLLOW) < 0 &&
            identity_read(sync->real, *path, &real) == 0 && real.type == S_IFDIR)
            (void)!nofollow_make_folder(sync->private, *path,
                                        &(struct owner){workspace->uid, workspace->gid, 0755});
    }
}

static void advance(struct git_stamps *stamps, struct git_scan *scan)
{
    git_stamps_free(stamps);
    *stamps = scan->after;
    scan->after = (struct git_stamps){0};
}

/* What a call left would stand in the way of the next call's git: locks, caches and empty folders. */
static int tidy(struct git_sync *sync)
{
    const struct strv *folders = &sync->private_scan.new_folders;
    STRV_FOREACH (lock, &sync->private_scan.locks)
        sync->spoilt |= nofollow_remove(sync->private, lock) < 0;
    for (size_t i = folders->count; i-- > 0;) {
        const char *path = folders->items[i];
        if (!text_equal(path, "hooks") && faccessat(sync->real, path, F_OK, AT_SYMLINK_NOFOLLOW) < 0)
            unlinkat(sync->private, path, AT_REMOVEDIR);
    }
    table_free_values(&sync->memory->floors);
    return sync_clear_objects(sync);
}

/* The base now has what the call wrote. Where that did not cross, no scan would show that the host differs.
 */
static void remember_owed(struct git_sync *sync)
{
    size_t position = 0;
    for (const struct git_seen *seen; (seen = table_next(&sync->seen, &position));)
        if (seen->fate == FATE_FOLLOWS)
            strv_add(&sync->memory->owed, seen->path);
}

static bool is_full(int folder)
{
    struct statvfs status;
    return fstatvfs(folder, &status) == 0 && status.f_blocks &&
           (uint64_t)status.f_bavail * status.f_frsize < ROOM_LEAST;
}

/* The user has removed a repository that the call left alone. */
static bool is_gone_unused(struct git_sync *sync)
{
    return sync->real == -ENOENT && sync->private >= 0 && sync->base >= 0 && sync->moment != GIT_BEFORE &&
           scan(sync, &sync->private_scan, sync->private, &sync->memory->private) == 0 &&
           sync_take_snapshot(sync) == 0 && !sync->seen.count;
}

static enum git_sync_result run(struct git_sync *sync)
{
    int r = open_folders(sync);
    if (sync->moment == GIT_RECOVERY && sync->private == -ENOENT)
        return GIT_SPOILT;
    if (is_gone_unused(sync))
        return sync->moment == GIT_DURING ? GIT_BEHIND : GIT_SPOILT;
    if (r == 0 && sync->moment != GIT_BEFORE)
        r = send_changes(sync);
    git_locks_close(&sync->locks);
    if (r < 0 && sync->moment == GIT_DURING)
        return r == -EINPROGRESS ? GIT_WAITING : GIT_BUSY;
    if (r < 0 && (r == -ENOSPC || r == -EDQUOT || is_full(sync->real) || is_full(sync->private))) {
        sync_report_no_room(sync);
        return GIT_UNFINISHED;
    }
    if (sync->moment != GIT_BEFORE)
        sync_report(sync);
    if (r < 0 || sync->moment == GIT_RECOVERY || (sync->spoilt && sync->moment == GIT_LAST))
        return sync->quarantine->unsafe && r < 0 ? GIT_UNFINISHED : GIT_SPOILT;
    if ((r = receive_changes(sync)) == 0 && sync->moment == GIT_LAST)
        r = tidy(sync);
    if (r < 0)
        remember_owed(sync);
    else if (!sync->waiting)
        strv_free(&sync->memory->owed);
    if (r == -EAGAIN && sync->moment != GIT_BEFORE && sync->moment != GIT_LAST)
        return sync->spoilt ? GIT_SPOILT : sync->waiting ? GIT_WAITING : GIT_BEHIND;
    if (r < 0)
        return GIT_SPOILT;
    if (sync_finish_marks(sync) < 0)
        return GIT_SPOILT;
    if (sync->moment == GIT_BEFORE)
        make_skeleton(sync);
    sync->memory->quiet_count = 0;
    /* A file that waits has not got the host's changes either. */
    if (looks_at_host(sync) && !sync->waiting)
        advance(&sync->memory->host, &sync->host_scan);
    if (sync->moment != GIT_BEFORE && !sync->waiting)
        advance(&sync->memory->private, &sync->private_scan);

    return sync->spoilt ? GIT_SPOILT : sync->waiting ? GIT_WAITING : GIT_SYNCED;
}

static void sync_close(struct git_sync *sync)
{
    size_t position = 0;
    for (struct git_seen *seen; (seen = table_next(&sync->seen, &position));) {
        git_file_free(&seen->base);
        git_file_free(&seen->private);
    }
    table_free_values(&sync->seen);
    SYNC_FOREACH(change, sync)
    {
        char *texts[] = {change->path, change->site, change->tree, change->refusal};
        for (size_t i = 0; i < COUNT(texts); i++)
            free(texts[i]);
        git_file_free(&change->base);
        git_file_free(&change->private);
    }
    free(sync->changes);
    git_scan_free(&sync->private_scan);
    git_scan_free(&sync->host_scan);
    strv_free(&sync->dropped);
    strv_free(&sync->unlanded_modules);
    strv_free(&sync->staged);
    strv_free(&sync->news);
    strv_free(&sync->unseen);
    strv_free(&sync->explained);
    listing_free(&sync->object_files);
    git_table_free(&sync->base_packed.refs);
    git_table_free(&sync->private_packed.refs);
    git_table_free(&sync->host_packed.refs);
    git_table_free(&sync->host_reftable);
    fd_close(&sync->real);
    fd_close(&sync->place_folder);
    fd_close(&sync->base);
    fd_close(&sync->private);
}

enum git_sync_result git_sync(const struct git_sync_request *request)
{
    const char *common = request->cleanup->of[CLEANUP_SYNC].items[request->unit];
    AUTO_FREE char *private = path_join(request->place, GIT_PLACE_PRIVATE),
                   *objects = path_join(common, "objects");
    AUTO(sync_close)
    struct git_sync sync = {
        .quarantine = request->quarantine,
        .cleanup = request->cleanup,
        .memory = request->memory,
        .moment = request->moment,
        .extent = request->extent,
        .missed = request->missed,
        .shown = request->shown,
        .were_shown = request->were_shown,
        .common = common,
        .main_tree = request->cleanup->of[CLEANUP_MAIN_TREE].items[request->unit],
        .place = request->place,
        .private_path = private,
        .store = {request->quarantine->workspace, .borrowed = objects},
        .real = -1,
        .place_folder = -1,
        .base = -1,
        .private = -1,
        .locks.ledger = -1,
        .room = GIT_FILE_LIMIT,
    };
    enum git_sync_result result = run(&sync);
    strv_free(&request->memory->marked);
    sync_list_marked(&sync, &request->memory->marked);
    if (request->moment == GIT_BEFORE && result != GIT_SYNCED)
        request->quarantine->error = sync.error;
    return result;
}

void git_memory_free(struct git_memory *memory)
{
    git_stamps_free(&memory->private);
    git_stamps_free(&memory->host);
    table_free_values(&memory->transferred);
    table_free_values(&memory->floors);
    strv_free(&memory->owed);
    strv_free(&memory->staged);
    strv_free(&memory->marked);
    free(memory->alternates);
    if (memory->has_real)
        fd_close(&memory->real);
    *memory = (struct git_memory){0};
}
