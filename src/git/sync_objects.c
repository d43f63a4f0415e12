/* Brings a call's objects to the real git folder, and holds its other changes to what that folder then has.
 */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "git/appearance.h"
#include "git/lfs.h"
#include "git/objects.h"
#include "git/private.h"
#include "git/sync_state.h"

#define LISTING_TRIES 8

/* git writes an object before those that name it, so a listing that the next one agrees with has no holes. */
static int list_objects(struct git_sync *sync)
{
    struct listing *files = &sync->object_files;
    size_t before = 0;
    for (int tries = 0; tries < LISTING_TRIES; tries++) {
        listing_free(files);
        int r = listing_add(files, sync->private, "objects", true);
        if (r < 0 || (r = listing_add(files, sync->private, "lfs", true)) < 0)
            return error_from(&sync->error, r, "", "cannot list the objects in %s", sync->private_path);
        if (files->files.count == before || sync->moment == GIT_LAST || sync->moment == GIT_RECOVERY)
            break;
        before = files->files.count;
    }
    return 0;
}

static bool is_new(const struct git_sync *sync, const char *path)
{
    return !table_get(&sync->memory->transferred, path);
}

static int drop_foreign_files(struct git_sync *sync)
{
    AUTO_GIT_FILE struct git_file alternates = {0};
    STRV_FOREACH (path, &sync->object_files.others) {
        if (git_lfs_is_lent(sync->common, sync->private, path))
            continue;
        /* git would wait for ever on a named pipe. */
        int r = sync->moment == GIT_DURING ? 0 : tree_remove(sync->private, path);
        if (r < 0 || sync->moment == GIT_DURING)
            return r < 0 ? error_from(&sync->error, r, "", "cannot remove %s", path) : sync_hold(sync);
        sync_drop(sync, NULL, path);
    }
    int r = sync_read(sync, sync->private, GIT_ALTERNATES, &alternates);
    bool intact =
        !sync->memory->alternates || text_equal(buf_text(&alternates.bytes), sync->memory->alternates);
    if (!intact)
        sync_drop(sync, NULL, GIT_ALTERNATES);
    STRV_FOREACH (path, &sync->object_files.files)
        if (!text_equal(path, GIT_ALTERNATES) && git_rule_find(path)->kind == GIT_FOREIGN)
            sync_drop(sync, NULL, path);
    return r;
}

static int store_lfs_objects(struct git_sync *sync)
{
    STRV_FOREACH (path, &sync->object_files.files) {
        if (git_rule_find(path)->kind != GIT_LFS_OBJECT || !is_new(sync, path))
            continue;
        if (!git_lfs_is_genuine(sync->private, path)) {
            if (sync->moment == GIT_DURING)
                return sync_hold(sync);
            sync_drop(sync, NULL, path);
            continue;
        }
        if (!git_lfs_has_objects(sync->real) && !git_lfs_has_hook(sync->real))
            strv_format(&sync->news, GIT_LFS_HOOK_NOTE, sync->common);
        int r = git_lfs_store(sync->private, sync->real, path, &sync->locks.owner);
        if (r < 0)
            return error_from(&sync->error, r, "", "cannot store %s", path);
    }
    return 0;
}

static void add_shallow_commits(const struct git_sync *sync, const struct git_file *file, struct buf *into)
{
    AUTO_STRV struct strv lines = {0};
    strv_split(&lines, buf_text(&file->bytes), '\n');
    STRV_FOREACH (line, &lines)
        if (strlen(line) == 2 * sync->format.hash_size && git_object_name_length(line) == strlen(line))
            buf_format(into, "%s\n", line);
}

static int transfer(struct git_sync *sync, const struct listing *files)
{
    AUTO_FREE char *objects = path_join(sync->private_path, "objects");
    AUTO_GIT_FILE struct git_file host = {0}, private = {0};
    AUTO_BUF struct buf shallow = {0};
    int r;
    if ((r = sync_read(sync, sync->real, "shallow", &host)) < 0 ||
        (r = sync_read_private(sync, "shallow", &private)) < 0)
        return r;
    add_shallow_commits(sync, &host, &shallow);
    add_shallow_commits(sync, &private, &shallow);
    const struct git_transfer transfer = {
        .from = {sync->quarantine->workspace, sync->format.hash_size, objects},
        .files = files,
        .to = sync->store.borrowed,
        .owner = &sync->locks.owner,
        .shallow = buf_text(&shallow),
        .partial = sync->format.partial,
    };
    r = git_objects_transfer(&transfer, &sync->error);
    return r < 0 ? r : store_lfs_objects(sync);
}

int sync_objects(struct git_sync *sync)
{
    AUTO_LISTING struct listing fresh = {0};
    bool has_new_pack = false;
    int r;
    if ((r = list_objects(sync)) < 0 || (r = drop_foreign_files(sync)) < 0)
        return r;
    STRV_FOREACH (path, &sync->object_files.files) {
        enum git_kind kind = git_rule_find(path)->kind;
        if ((kind != GIT_OBJECT && kind != GIT_LFS_OBJECT) || !is_new(sync, path))
            continue;
        strv_add(&fresh.files, path);
        has_new_pack |= text_after(path, "objects/pack/") != NULL;
    }
    /* With a pack, git is asked for all that the private folder holds. */
    if (fresh.files.count && (r = transfer(sync, has_new_pack ? &sync->object_files : &fresh)) < 0)
        return r;
    STRV_FOREACH (path, &fresh.files) {
        char *kept = xstrdup(path);
        table_put(&sync->memory->transferred, kept, kept);
    }
    sync->objects_crossed = true;
    return 0;
}

int sync_clear_objects(struct git_sync *sync)
{
    const struct listing *files = &sync->object_files;
    int r = 0;
    table_free_values(&sync->memory->transferred);
    STRV_FOREACH (path, &files->files)
        r = r < 0 || text_equal(path, GIT_ALTERNATES) ? r : nofollow_remove(sync->private, path);
    STRV_FOREACH (path, &files->folders)
        if (r == 0 &&
            !text_matches_any(path, (const char *const[]){"objects", "objects/info", "objects/pack", NULL}))
            r = tree_remove(sync->private, path);
    return r < 0 ? error_from(&sync->error, r, "", "cannot clear the objects in %s", sync->private_path) : 0;
}

/* The object that a ref or a detached HEAD now names, to be freed, unless it is plainly there. */
static char *doubtful_tip(const struct git_sync *sync, const struct git_change *change)
{
    const char *value = buf_text(&change->private.bytes);
    int length = (int)git_object_name_length(value);
    bool is_ref = change->kind == GIT_REF || text_equal(path_name(change->path), "HEAD") ||
                  (text_after(change->path, "worktrees/") && strstr(change->path, "/refs/"));
    if (!is_ref || change->kind == GIT_LOG || change->optional || !length)
        return NULL;
    AUTO_FREE char *loose = xformat("objects/%.2s/%.*s", value, length - 2, value + 2);
    return faccessat(sync->real, loose, F_OK, 0) == 0 ? NULL : xstrndup(value, (size_t)length);
}

/* Fails if one of the refs that have changed would be shown in the place of an object. */
static int check_lookalikes(struct git_sync *sync, const struct git_store *store,
                            const struct git_table *refs)
{
    AUTO_STRV struct strv names = {0}, missing = {0};
    for (const struct git_row *ref = refs->rows; ref && ref < refs->rows + refs->count; ref++) {
        char *lookalike = git_ref_object_lookalike(ref->name, ref->value);
        if (lookalike)
            strv_add_owned(&names, lookalike);
    }
    int r = git_find_missing(store, &names, &missing, &sync->error);
    STRV_FOREACH (name, &names)
        if (r == 0 && (!git_lookalike_may_be_number(name) || !strv_has(&missing, name)))
            r = sync_stop(sync, EPERM, "a ref called %s would take the place of the object of that name",
                          name);
    return r;
}

static int check_refs(struct git_sync *sync, const struct git_store *store)
{
    AUTO_GIT_TABLE struct git_table refs = {0};
    AUTO_STRV struct strv names = {0}, missing = {0};
    SYNC_FOREACH(change, sync)
    {
        char *tip = doubtful_tip(sync, change);
        if (tip)
            strv_add_owned(&names, tip);
        if (change->kind == GIT_REF && change->private.present && !change->optional)
            git_table_add(&refs, change->path, xstrdup(buf_text(&change->private.bytes)));
    }
    int r = git_find_missing(store, &names, &missing, &sync->error);
    for (const struct git_change *change = sync->changes;
         r == 0 && change && change < sync->changes + sync->count; change++) {
        AUTO_FREE char *tip = missing.count ? doubtful_tip(sync, change) : NULL;
        if (tip && strv_has(&missing, tip))
            r = sync_stop(sync, EINVAL, "%s names the object %s, which does not exist", change->path, tip);
    }
    return r < 0 ? r : check_lookalikes(sync, store, &refs);
}

static int check_shallow(struct git_sync *sync, const struct git_store *store, struct git_change *change)
{
    AUTO_GIT_FILE struct git_file merged = {0};
    bool hides = false;
    int r = git_shallow_merge(store, buf_text(&change->base.bytes), buf_text(&change->private.bytes),
                              &merged.bytes, &hides, &sync->error);
    /* A branch could move forward to such a commit, and have no history left. */
    if (r == 0 && hides && !sync_may_rewrite(sync, change))
        return sync->moment == GIT_DURING
                   ? sync_hold(sync)
                   : sync_stop(sync, EPERM, "the call made history shallower, " GIT_NEEDS_GRANT);
    merged.present = merged.bytes.length;
    if (r < 0 || git_file_equal(&merged, &change->private))
        return r;
    if (sync->moment == GIT_DURING)
        return sync_hold(sync);
    sync_drop(sync, NULL, "lines of shallow");
    struct git_file written = change->private;
    change->private = merged;
    merged = written;
    return 0;
}

int sync_check_history(struct git_sync *sync)
{
    struct git_change *shallow = sync_find(sync, "shallow");
    int r = check_refs(sync, &sync->store);
    return r == 0 && shallow ? check_shallow(sync, &sync->store, shallow) : r;
}
