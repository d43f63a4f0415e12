/* A sync is a three-way merge: "base" is the git folder as the call found it, "private" as the call left it,
 * and "host" the real one now. Objects go first, since adding them cannot hurt. Then every other change is
 * locked as git would lock it, compared with the host's version, and written to its lock file. Only if all of
 * them fit are the locks renamed into place: a branch must not move without its index. A change that the host
 * already has fits, so a sync that was killed can simply be repeated. */
#include "git/sync.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "git/private.h"
#include "git/settings.h"
#include "git/sync_state.h"

#define NAMED_REF_LIMIT 8

static int conflict(struct git_sync *sync, const char *what)
{
    return sync_stop(sync, EBUSY, "%s was also changed outside the call", what);
}

static int merge_config(struct git_sync *sync, struct git_change *change, const struct git_file *host)
{
    const struct workspace *workspace = sync->quarantine->workspace;
    const struct git_settings_scope scope = {workspace,
                                             sync->main_tree[0] ? sync->main_tree : workspace->path};
    AUTO_GIT_SETTINGS struct git_settings_outcome outcome = {0};
    if (!git_settings_merge(&scope, &change->base.bytes, &change->private.bytes, &host->bytes, &outcome))
        strv_add(&sync->dropped, "config (malformed)");
    if (outcome.conflict)
        return conflict(sync, outcome.conflict);
    STRV_FOREACH (name, &outcome.dropped)
        strv_format(&sync->dropped, "setting %s", name);
    sync->dropped_setting = outcome.dropped.count;
    STRV_FOREACH (name, &outcome.repointed)
        strv_format(&sync->news, "The call changed where a git remote leads: %s.", name);
    buf_truncate(&change->private.bytes, 0);
    buf_add(&change->private.bytes, outcome.text.data, outcome.text.length);
    change->skipped = !outcome.changed;
    return 0;
}

/* Both sides wrote the log. Added lines are put together; if the call rewrote it, the host's stands. */
static void merge_log(struct git_change *change, const struct git_file *host)
{
    struct buf *private = &change->private.bytes, *base = &change->base.bytes;
    if (private->length <= base->length || memcmp(private->data, buf_text(base), base->length) != 0 ||
        memmem(buf_text(&host->bytes), host->bytes.length, private->data + base->length,
               private->length - base->length)) {
        change->skipped = true;
        return;
    }
    struct buf merged = {0};
    buf_add(&merged, buf_text(&host->bytes), host->bytes.length);
    buf_add(&merged, private->data + base->length, private->length - base->length);
    buf_free(private);
    *private = merged;
}

static int merge(struct git_sync *sync, struct git_change *change)
{
    AUTO_GIT_FILE struct git_file host = {0};
    int r = change->kind == GIT_REF ? sync_read_ref(sync, change->path, &host)
                                    : sync_read(sync, sync->real, change->path, &host);
    if (r < 0)
        return r;
    if (change->kind == GIT_CONFIG)
        return merge_config(sync, change, &host);
    if (git_file_equal(&host, &change->base))
        return 0;
    if (change->optional || git_file_equal(&host, &change->private))
        change->skipped = true;
    else if (change->kind == GIT_LOG)
        merge_log(change, &host);
    /* An editor's `git status` rewrites the index all the time, without staging anything. */
    else if (change->kind == GIT_INDEX ? !sync_same_staged(sync, &host, &change->base) &&
                                             !sync_same_staged(sync, &host, &change->private)
                                       : change->kind != GIT_NOTEPAD)
        return conflict(sync, change->path);
    return 0;
}

/* A ref "a" that goes away stands in the way of "a/b" until then, so that one is locked later. */
static bool waits_for_removal(const struct git_sync *sync, const char *path)
{
    for (size_t i = 0; i < sync->count; i++)
        if (!sync->changes[i].private.present && path_beneath(path, sync->changes[i].path))
            return true;
    return false;
}

static int lock(struct git_sync *sync, struct git_change *change)
{
    int r = git_lock_take(&sync->locks, change->path);
    change->locked = r == 0;
    if (r == -EEXIST && change->optional)
        change->skipped = true;
    else if (r == -EEXIST)
        return sync_stop(sync, EBUSY, "%s.lock is held by another git, or was left by one", change->path);
    else if (r < 0 && !(r == -ENOTDIR && waits_for_removal(sync, change->path)))
        return error_from(&sync->error, r, "", "cannot lock %s", change->path);
    return 0;
}

static int fill(struct git_sync *sync, const struct git_change *change)
{
    int r = git_lock_fill(&sync->locks, change->path, &change->private.bytes,
                          change->kind == GIT_INDEX ? &change->time : NULL,
                          change->kind != GIT_LOG && change->kind != GIT_NOTEPAD);
    return r < 0 ? error_from(&sync->error, r, "", "cannot write %s", change->path) : 0;
}

static bool is_written(const struct git_change *change)
{
    return !change->skipped && change->private.present && !(change->kind == GIT_REF && change->optional);
}

static int prepare(struct git_sync *sync)
{
    int r = 0;
    for (size_t i = 0; r == 0 && i < sync->count; i++)
        r = lock(sync, &sync->changes[i]);
    if (r == 0)
        r = sync_lock_packed(sync);
    for (size_t i = 0; r == 0 && i < sync->count; i++) {
        struct git_change *change = &sync->changes[i];
        r = change->skipped ? 0 : merge(sync, change);
        if (r == 0 && change->locked && is_written(change))
            r = fill(sync, change);
    }
    return r;
}

static int write_change(struct git_sync *sync, struct git_change *change)
{
    int r = change->locked ? 0 : git_lock_take(&sync->locks, change->path);
    if (r == 0 && !change->locked)
        r = fill(sync, change);
    return r < 0 ? r : git_lock_commit(&sync->locks, change->path);
}

static int apply(struct git_sync *sync)
{
    int r = sync_write_packed(sync);
    for (int writing = 0; writing < 2; writing++) {
        for (size_t i = 0; r == 0 && i < sync->count; i++) {
            struct git_change *change = &sync->changes[i];
            if (change->skipped || is_written(change) != writing)
                continue;
            r = writing ? write_change(sync, change) : git_lock_delete(&sync->locks, change->path);
            if (r < 0)
                error_from(&sync->error, r, "", "only part of them did, since %s cannot be written",
                           change->path);
        }
    }
    return r;
}

static int open_folders(struct git_sync *sync, const char *place)
{
    struct stat status;
    AUTO_FREE char *base = path_join(place, "base");
    AUTO_BUF struct buf config = {0};
    AUTO_CLOSE int handle = fd_open(AT_FDCWD, sync->private_path, O_PATH | O_DIRECTORY, 0, 0);
    nofollow_reclaim(handle);
    sync->private = handle < 0 ? handle : nofollow_open_folder(handle, "");
    sync->base = fd_open(AT_FDCWD, base, O_RDONLY | O_DIRECTORY, 0, 0);
    sync->real = sync->locks.folder = nofollow_open_folder(AT_FDCWD, sync->common);
    if (sync->private < 0 || sync->base < 0)
        return error_from(&sync->error, sync->private < 0 ? sync->private : sync->base, "", "cannot open %s",
                          place);
    if (sync->real < 0 || fstat(sync->real, &status) < 0)
        return sync_stop(sync, ENOENT, "the git folder is gone");
    sync->locks.owner =
        (struct owner){sync->quarantine->workspace->uid, status.st_gid, status.st_mode & ALLPERMS};
    int r = git_locks_open(&sync->locks, place);
    if (r == 0)
        r = listing_add(&sync->base_files, sync->base, "", false);
    if (r == 0)
        r = listing_add(&sync->private_files, sync->private, "", true);
    if (r == 0 && (r = nofollow_read(sync->base, "config", GIT_CONFIG_LIMIT, &config)) == -ENOENT)
        r = 0;
    sync->format = git_settings_format(&config);
    return r < 0 ? error_from(&sync->error, r, "", "cannot read %s", place) : 0;
}

/* Returns where the private folder is now, to be freed. */
static char *keep(struct git_sync *sync, bool objects_synced)
{
    const char *private = sync->private_path;
    AUTO_FREE char *moved = quarantine_place(sync->quarantine, "unlanded-git");
    if (!moved || rename(private, moved) < 0) {
        quarantine_fail(sync->quarantine, moved ? -errno : -ENOSPC, private);
        return xstrdup(private);
    }
    /* Without its objects it is small, and no git takes it for a repository and obeys its config. */
    if (!objects_synced || tree_remove(sync->private, "objects") < 0)
        renameat(sync->private, "objects", sync->private, "unlanded-objects");
    return TAKE(moved);
}

static void report_failure(struct git_sync *sync, const char *kept)
{
    struct quarantine *quarantine = sync->quarantine;
    AUTO_FREE char *cause =
        xformat("the call's changes to %s did not land: %s", sync->common, sync->error.cause);
    AUTO_FREE char *shown = text_visible(cause);
    if (!quarantine->error.code) {
        error_set(&quarantine->error, sync->error.code, "land git changes", "%s", shown);
        error_remedy(&quarantine->error, "They are kept in %s; repeat the git command to make them again",
                     kept);
    } else {
        quarantine_note(quarantine, "Also, %s. They are kept in %s.", cause, kept);
    }
    for (size_t i = 0, named = 0; i < sync->count && named < NAMED_REF_LIMIT; i++) {
        const struct git_change *change = &sync->changes[i];
        if (change->kind != GIT_REF || !change->private.present || change->optional)
            continue;
        quarantine_note(quarantine, "In the call, %s became %.*s.", change->path,
                        (int)change->private.bytes.length - 1, change->private.bytes.data);
        named++;
    }
}

static void report(struct git_sync *sync, bool objects_synced)
{
    bool failed = sync->error.code;
    AUTO_FREE char *kept = failed || sync->dropped.count ? keep(sync, objects_synced) : NULL;
    if (failed) {
        report_failure(sync, kept);
        return;
    }
    STRV_FOREACH (note, &sync->news)
        quarantine_note(sync->quarantine, "%s", note);
    AUTO_FREE char *dropped = quarantine_list(&sync->dropped);
    if (kept)
        quarantine_note(
            sync->quarantine,
            "Some changes to %s were dropped, as git:write lets through only what cannot make the host's git "
            "run code or misread history: %s. The call's version is in %s.",
            sync->common, dropped, kept);
    if (sync->dropped_setting)
        quarantine_note(sync->quarantine, "A setting made with `git config --global` lasts, for calls only.");
}

static void sync_close(struct git_sync *sync)
{
    git_locks_close(&sync->locks);
    for (size_t i = 0; i < sync->count; i++) {
        free(sync->changes[i].path);
        free(sync->changes[i].tree);
        git_file_free(&sync->changes[i].base);
        git_file_free(&sync->changes[i].private);
    }
    free(sync->changes);
    listing_free(&sync->base_files);
    listing_free(&sync->private_files);
    strv_free(&sync->dropped);
    strv_free(&sync->news);
    git_table_free(&sync->private_packed);
    git_table_free(&sync->host_packed);
    fd_close(&sync->real);
    fd_close(&sync->base);
    fd_close(&sync->private);
}

void git_sync(struct quarantine *quarantine, const struct cleanup *cleanup, size_t unit, const char *place)
{
    AUTO_CLOSE int turn = git_lock_turn(cleanup->of[CLEANUP_SYNC].items[unit], true);
    AUTO_FREE char *private = path_join(place, "mine");
    AUTO(sync_close)
    struct git_sync sync = {
        .quarantine = quarantine,
        .cleanup = cleanup,
        .common = cleanup->of[CLEANUP_SYNC].items[unit],
        .main_tree = cleanup->of[CLEANUP_MAIN_TREE].items[unit],
        .private_path = private,
        .locks.ledger = -1,
        .room = GIT_FILE_LIMIT,
    };
    int r = open_folders(&sync, place);
    if (sync.private == -ENOENT)
        return; /* an earlier attempt got as far as keeping it */
    bool objects_synced = r == 0 && sync_objects(&sync) == 0;
    if (objects_synced && sync_collect(&sync) == 0 && sync_check_history(&sync) == 0 && prepare(&sync) == 0)
        apply(&sync);
    report(&sync, objects_synced);
}
