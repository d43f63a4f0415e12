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
#include "git/sync_state.h"

static int store_lfs_objects(struct git_sync *sync)
{
    STRV_FOREACH (path, &sync->private_files.files) {
        if (git_rule_find(path)->kind != GIT_LFS_OBJECT)
            continue;
        if (!git_lfs_is_genuine(sync->private, path)) {
            strv_add(&sync->dropped, path);
            continue;
        }
        int r = git_lfs_store(sync->private, sync->real, path, &sync->locks.owner);
        if (r < 0)
            return error_from(&sync->error, r, "", "cannot store %s", path);
    }
    return 0;
}

static int add_shallow_commits(struct git_sync *sync, int folder, struct buf *into)
{
    AUTO_GIT_FILE struct git_file file = {0};
    AUTO_STRV struct strv lines = {0};
    int r = strv_has(&sync->private_files.others, "shallow") ? 0 : sync_read(sync, folder, "shallow", &file);
    strv_split(&lines, buf_text(&file.bytes), '\n');
    STRV_FOREACH (line, &lines)
        if (strlen(line) == 2 * sync->format.hash_size && git_object_name_length(line) == strlen(line))
            buf_format(into, "%s\n", line);
    return r;
}

int sync_objects(struct git_sync *sync)
{
    AUTO_FREE char *objects = path_join(sync->private_path, "objects"),
                   *real = path_join(sync->common, "objects");
    AUTO_BUF struct buf shallow = {0};
    int r;
    /* git would wait for ever on a named pipe. These are reported with the other dropped files. */
    STRV_FOREACH (path, &sync->private_files.others)
        if (text_after(path, "objects/") && (r = tree_remove(sync->private, path)) < 0)
            return error_from(&sync->error, r, "", "cannot remove %s", path);
    if ((r = add_shallow_commits(sync, sync->real, &shallow)) < 0 ||
        (r = add_shallow_commits(sync, sync->private, &shallow)) < 0)
        return r;
    const struct git_transfer transfer = {
        .from = {sync->quarantine->workspace, sync->format.hash_size, objects},
        .files = &sync->private_files,
        .to = real,
        .owner = &sync->locks.owner,
        .shallow = buf_text(&shallow),
        .partial = sync->format.partial,
    };
    r = git_objects_transfer(&transfer, &sync->error);
    return r < 0 ? r : store_lfs_objects(sync);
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
    for (const struct git_row *ref = refs->rows; ref < refs->rows + refs->count; ref++) {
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
    for (const struct git_change *change = sync->changes; change < sync->changes + sync->count; change++) {
        char *tip = doubtful_tip(sync, change);
        if (tip)
            strv_add_owned(&names, tip);
        if (change->kind == GIT_REF && change->private.present && !change->optional)
            git_table_add(&refs, change->path, xstrdup(buf_text(&change->private.bytes)));
    }
    int r = git_find_missing(store, &names, &missing, &sync->error);
    for (const struct git_change *change = sync->changes; r == 0 && change < sync->changes + sync->count;
         change++) {
        AUTO_FREE char *tip = missing.count ? doubtful_tip(sync, change) : NULL;
        if (tip && strv_has(&missing, tip))
            r = sync_stop(sync, EINVAL, "%s names the object %s, which does not exist", change->path, tip);
    }
    return r < 0 ? r : check_lookalikes(sync, store, &refs);
}

/* stile does not read a reftable, so it cannot leave single refs out of one. */
static int check_reftable(struct git_sync *sync, struct git_store store)
{
    AUTO_FREE char *private = path_join(sync->private_path, "reftable"),
                   *real = path_join(sync->common, "reftable");
    AUTO_GIT_TABLE struct git_table before = {0}, after = {0}, moved = {0};
    AUTO_STRV struct strv changed = {0};
    STRV_FOREACH (path, &sync->private_files.others)
        if (path_beneath(path, "reftable"))
            return sync_stop(sync, EINVAL, "%s is no ordinary file", path);
    store.reftable = real;
    int r = git_list_reftable(&store, &before, &sync->error);
    store.reftable = private;
    if (r < 0 || (r = git_list_reftable(&store, &after, &sync->error)) < 0)
        return r;
    git_table_compare(&before, &after, &changed);
    STRV_FOREACH (ref, &changed) {
        if (git_ref_replaces(ref))
            return sync_stop(sync, EPERM, "%s would change what history appears to hold", ref);
        if (git_table_find(&after, ref))
            git_table_add(&moved, ref, xstrdup(git_table_get(&after, ref)));
    }
    store.reftable = NULL;
    return check_lookalikes(sync, &store, &moved);
}

static int check_shallow(struct git_sync *sync, const struct git_store *store, struct git_change *change)
{
    AUTO_GIT_FILE struct git_file merged = {0};
    int r = git_shallow_merge(store, buf_text(&change->base.bytes), buf_text(&change->private.bytes),
                              &merged.bytes, &sync->error);
    merged.present = merged.bytes.length;
    if (r < 0 || git_file_equal(&merged, &change->private))
        return r;
    strv_add(&sync->dropped, "lines of shallow");
    struct git_file written = change->private;
    change->private = merged;
    merged = written;
    return 0;
}

int sync_check_history(struct git_sync *sync)
{
    AUTO_FREE char *objects = path_join(sync->common, "objects");
    const struct git_store store = {sync->quarantine->workspace, sync->format.hash_size, .borrowed = objects};
    bool reftable_changed = false;
    int r = check_refs(sync, &store);
    for (struct git_change *change = sync->changes; r == 0 && change < sync->changes + sync->count;
         change++) {
        reftable_changed |= text_after(change->path, "reftable/") != NULL;
        if (text_equal(change->path, "shallow"))
            r = check_shallow(sync, &store, change);
    }
    return r == 0 && reftable_changed ? check_reftable(sync, store) : r;
}
