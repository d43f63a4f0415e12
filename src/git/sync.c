/* Landing is a three-way merge: "base" is the git folder as the call found it, "mine" as the call left it,
 * and "theirs" the real one now. Objects go first, since adding them cannot hurt. Then every other change is
 * locked as git would lock it, compared with theirs, and written to its lock file. Only if all of them fit
 * are the locks renamed into place: a branch must not move without its index. A change that theirs already
 * has fits, so a landing that was killed can simply be repeated. */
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

static int land_object(struct landing *landing, const char *path)
{
    if (faccessat(landing->real, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
        return 0;
    struct stat status = {0};
    AUTO_CLOSE int parent = plain_open_parent(landing->real, path, &landing->locks.owner);
    AUTO_CLOSE int source = parent < 0 ? parent : plain_open(landing->mine, path, &status);
    if (source < 0)
        return source;
    /* Under a name that git's own clean-up knows. */
    AUTO_FREE char *draft = xformat("tmp_obj_stile_%d", gettid());
    unlinkat(parent, draft, 0);
    AUTO_CLOSE int copy = plain_create(parent, draft, &landing->locks.owner);
    int r = copy < 0 ? copy : plain_copy_content(source, &status, copy);
    if (r == 0)
        fchmod(copy, landing->locks.owner.mode & (S_IRUSR | S_IRGRP | S_IROTH));
    if (r == 0 && renameat(parent, draft, parent, path_name(path)) < 0)
        r = -errno;
    if (r < 0)
        unlinkat(parent, draft, 0);
    return r;
}

static int land_objects(struct landing *landing)
{
    /* A pack counts from the moment that its index is there. */
    for (int indexes = 0; indexes < 2; indexes++) {
        STRV_FOREACH (path, &landing->my_files.files) {
            if (text_ends_with(path, ".idx") != indexes || git_rule_find(path)->kind != GIT_OBJECT)
                continue;
            int r = land_object(landing, path);
            if (r < 0)
                return error_from(&landing->error, r, "", "cannot store %s", path);
        }
    }
    return 0;
}

static int conflict(struct landing *landing, const char *what)
{
    return landing_stop(landing, EBUSY, "%s was also changed outside the call", what);
}

static int merge_config(struct landing *landing, struct change *change, const struct version *theirs)
{
    const struct workspace *workspace = landing->aside->workspace;
    const struct git_settings_scope scope = {workspace,
                                             landing->main_tree[0] ? landing->main_tree : workspace->path};
    AUTO_GIT_SETTINGS struct git_settings_outcome outcome = {0};
    if (!git_settings_merge(&scope, &change->base.bytes, &change->mine.bytes, &theirs->bytes, &outcome))
        strv_add(&landing->dropped, "config (malformed)");
    if (outcome.conflict)
        return conflict(landing, outcome.conflict);
    STRV_FOREACH (name, &outcome.dropped)
        strv_format(&landing->dropped, "setting %s", name);
    STRV_FOREACH (name, &outcome.repointed)
        strv_format(&landing->news, "The call changed where a git remote leads: %s.", name);
    buf_truncate(&change->mine.bytes, 0);
    buf_add(&change->mine.bytes, outcome.text.data, outcome.text.length);
    change->skipped = !outcome.changed;
    return 0;
}

/* Both sides wrote the log. Added lines are put together; if the call rewrote it, the host's stands. */
static void merge_log(struct change *change, const struct version *theirs)
{
    struct buf *mine = &change->mine.bytes, *base = &change->base.bytes;
    if (mine->length <= base->length || memcmp(mine->data, buf_text(base), base->length) != 0 ||
        memmem(buf_text(&theirs->bytes), theirs->bytes.length, mine->data + base->length,
               mine->length - base->length)) {
        change->skipped = true;
        return;
    }
    struct buf merged = {0};
    buf_add(&merged, buf_text(&theirs->bytes), theirs->bytes.length);
    buf_add(&merged, mine->data + base->length, mine->length - base->length);
    buf_free(mine);
    *mine = merged;
}

static int merge(struct landing *landing, struct change *change)
{
    AUTO_VERSION struct version theirs = {0};
    int r = change->kind == GIT_REF ? landing_read_ref(landing, change->path, &theirs)
                                    : landing_read(landing, landing->real, change->path, &theirs);
    if (r < 0)
        return r;
    if (change->kind == GIT_CONFIG)
        return merge_config(landing, change, &theirs);
    if (version_equal(&theirs, &change->base))
        return 0;
    if (change->optional || version_equal(&theirs, &change->mine))
        change->skipped = true;
    else if (change->kind == GIT_LOG)
        merge_log(change, &theirs);
    /* An editor's `git status` rewrites the index all the time, without staging anything. */
    else if (change->kind == GIT_INDEX ? !landing_same_staged(landing, &theirs, &change->base) &&
                                             !landing_same_staged(landing, &theirs, &change->mine)
                                       : change->kind != GIT_NOTEPAD)
        return conflict(landing, change->path);
    return 0;
}

/* A ref "a" that goes away stands in the way of "a/b" until then, so that one is locked later. */
static bool waits_for_removal(const struct landing *landing, const char *path)
{
    for (size_t i = 0; i < landing->count; i++)
        if (!landing->changes[i].mine.present && path_beneath(path, landing->changes[i].path))
            return true;
    return false;
}

static int lock(struct landing *landing, struct change *change)
{
    int r = git_lock_take(&landing->locks, change->path);
    change->locked = r == 0;
    if (r == -EEXIST && change->optional)
        change->skipped = true;
    else if (r == -EEXIST)
        return landing_stop(landing, EBUSY, "%s.lock is held by another git, or was left by one",
                            change->path);
    else if (r < 0 && !(r == -ENOTDIR && waits_for_removal(landing, change->path)))
        return error_from(&landing->error, r, "", "cannot lock %s", change->path);
    return 0;
}

static int fill(struct landing *landing, const struct change *change)
{
    int r = git_lock_fill(&landing->locks, change->path, &change->mine.bytes,
                          change->kind == GIT_INDEX ? &change->time : NULL);
    return r < 0 ? error_from(&landing->error, r, "", "cannot write %s", change->path) : 0;
}

static bool is_written(const struct change *change)
{
    return !change->skipped && change->mine.present && !(change->kind == GIT_REF && change->optional);
}

static int prepare(struct landing *landing)
{
    int r = 0;
    for (size_t i = 0; r == 0 && i < landing->count; i++)
        r = lock(landing, &landing->changes[i]);
    if (r == 0)
        r = landing_lock_packed(landing);
    for (size_t i = 0; r == 0 && i < landing->count; i++) {
        struct change *change = &landing->changes[i];
        r = change->skipped ? 0 : merge(landing, change);
        if (r == 0 && change->locked && is_written(change))
            r = fill(landing, change);
    }
    return r;
}

static int write_change(struct landing *landing, struct change *change)
{
    int r = change->locked ? 0 : git_lock_take(&landing->locks, change->path);
    if (r == 0 && !change->locked)
        r = fill(landing, change);
    return r < 0 ? r : git_lock_commit(&landing->locks, change->path);
}

static int apply(struct landing *landing)
{
    int r = landing_write_packed(landing);
    for (int writing = 0; writing < 2; writing++) {
        for (size_t i = 0; r == 0 && i < landing->count; i++) {
            struct change *change = &landing->changes[i];
            if (change->skipped || is_written(change) != writing)
                continue;
            r = writing ? write_change(landing, change) : git_lock_delete(&landing->locks, change->path);
            if (r < 0)
                error_from(&landing->error, r, "", "only part of them did, since %s cannot be written",
                           change->path);
        }
    }
    return r;
}

static int open_folders(struct landing *landing, const char *place)
{
    struct stat status;
    AUTO_FREE char *mine = path_join(place, "mine"), *base = path_join(place, "base");
    AUTO_CLOSE int handle = fd_open(AT_FDCWD, mine, O_PATH | O_DIRECTORY, 0, 0);
    plain_reclaim(handle);
    landing->mine = handle < 0 ? handle : plain_open_folder(handle, "");
    landing->base = fd_open(AT_FDCWD, base, O_RDONLY | O_DIRECTORY, 0, 0);
    landing->real = landing->locks.folder = plain_open_folder(AT_FDCWD, landing->common);
    if (landing->mine < 0 || landing->base < 0)
        return error_from(&landing->error, landing->mine < 0 ? landing->mine : landing->base, "",
                          "cannot open %s", place);
    if (landing->real < 0 || fstat(landing->real, &status) < 0)
        return landing_stop(landing, ENOENT, "the git folder is gone");
    landing->locks.owner =
        (struct owner){landing->aside->workspace->uid, status.st_gid, status.st_mode & ALLPERMS};
    int r = git_locks_open(&landing->locks, place);
    if (r == 0)
        r = listing_add(&landing->base_files, landing->base, "", false);
    if (r == 0)
        r = listing_add(&landing->my_files, landing->mine, "", true);
    return r < 0 ? error_from(&landing->error, r, "", "cannot read %s", place) : 0;
}

/* Returns where the private folder is now, to be freed. */
static char *keep(struct landing *landing, const char *place, bool objects_landed)
{
    AUTO_FREE char *mine = path_join(place, "mine"), *moved = aside_place(landing->aside, "unlanded-git");
    if (!moved || rename(mine, moved) < 0) {
        aside_fail(landing->aside, moved ? -errno : -ENOSPC, mine);
        return TAKE(mine);
    }
    /* Without its objects it is small, and no git takes it for a repository and obeys its config. */
    if (!objects_landed || tree_remove(landing->mine, "objects") < 0)
        renameat(landing->mine, "objects", landing->mine, "unlanded-objects");
    return TAKE(moved);
}

static void report_failure(struct landing *landing, const char *kept)
{
    struct aside *aside = landing->aside;
    AUTO_FREE char *cause =
        xformat("the call's changes to %s did not land: %s", landing->common, landing->error.cause);
    AUTO_FREE char *shown = text_visible(cause);
    if (!aside->error.code) {
        error_set(&aside->error, landing->error.code, "land git changes", "%s", shown);
        error_remedy(&aside->error, "They are kept in %s; repeat the git command to make them again", kept);
    } else {
        aside_note(aside, "Also, %s. They are kept in %s.", cause, kept);
    }
    for (size_t i = 0, named = 0; i < landing->count && named < NAMED_REF_LIMIT; i++) {
        const struct change *change = &landing->changes[i];
        if (change->kind != GIT_REF || !change->mine.present || change->optional)
            continue;
        aside_note(aside, "In the call, %s became %.*s.", change->path, (int)change->mine.bytes.length - 1,
                   change->mine.bytes.data);
        named++;
    }
}

static void report(struct landing *landing, const char *place, bool objects_landed)
{
    bool failed = landing->error.code;
    AUTO_FREE char *kept = failed || landing->dropped.count ? keep(landing, place, objects_landed) : NULL;
    if (failed) {
        report_failure(landing, kept);
        return;
    }
    STRV_FOREACH (note, &landing->news)
        aside_note(landing->aside, "%s", note);
    AUTO_FREE char *dropped = aside_list(&landing->dropped);
    if (kept)
        aside_note(
            landing->aside,
            "Some changes to %s were dropped, as git:write lets through only what cannot make the host's git "
            "run code: %s. The call's version is in %s.",
            landing->common, dropped, kept);
    if (strstr(dropped, "setting "))
        aside_note(landing->aside, "A setting made with `git config --global` lasts, for calls only.");
}

static void landing_close(struct landing *landing)
{
    git_locks_close(&landing->locks);
    for (size_t i = 0; i < landing->count; i++) {
        free(landing->changes[i].path);
        free(landing->changes[i].tree);
        version_free(&landing->changes[i].base);
        version_free(&landing->changes[i].mine);
    }
    free(landing->changes);
    listing_free(&landing->base_files);
    listing_free(&landing->my_files);
    strv_free(&landing->dropped);
    strv_free(&landing->news);
    git_table_free(&landing->my_packed);
    git_table_free(&landing->their_packed);
    fd_close(&landing->real);
    fd_close(&landing->base);
    fd_close(&landing->mine);
}

void git_land(struct aside *aside, const struct duties *duties, size_t unit, const char *place)
{
    AUTO_CLOSE int turn = git_lock_turn(duties->of[DUTY_LAND].items[unit], true);
    AUTO(landing_close)
    struct landing landing = {
        .aside = aside,
        .duties = duties,
        .common = duties->of[DUTY_LAND].items[unit],
        .main_tree = duties->of[DUTY_MAIN_TREE].items[unit],
        .locks.ledger = -1,
        .room = GIT_FILE_LIMIT,
    };
    int r = open_folders(&landing, place);
    if (landing.mine == -ENOENT)
        return; /* an earlier attempt got as far as keeping it */
    bool objects_landed = r == 0 && land_objects(&landing) == 0;
    if (objects_landed && landing_collect(&landing) == 0 && prepare(&landing) == 0)
        apply(&landing);
    report(&landing, place, objects_landed);
}
