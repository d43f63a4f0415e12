/* stile does not read a reftable: git lists its refs. If the host has not touched its own and every change
 * may cross, the call's tables are copied, with their reflogs. Otherwise git moves the refs one by one. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"
#include "git/appearance.h"
#include "git/private.h"
#include "git/sync_state.h"

#define SNAPSHOT "snapshot"

static int list(struct git_sync *sync, const char *folder, struct git_table *refs)
{
    struct git_store store = sync->store;
    AUTO_FREE char *tables = path_join(folder, "reftable");
    store.reftable = tables;
    return git_list_reftable(&store, refs, &sync->error);
}

/* Writes the call's tables as they were seen to where it cannot change them. */
static int write_snapshot(struct git_sync *sync, const char *folder, const struct git_seen *list)
{
    AUTO_STRV struct strv paths = {0};
    int r = tree_remove(AT_FDCWD, folder);
    if (r == 0)
        r = folder_make(AT_FDCWD, folder, 0755);
    AUTO_CLOSE int fd = r < 0 ? r : nofollow_open_folder(AT_FDCWD, folder);
    if (fd < 0)
        return error_from(&sync->error, fd, "", "cannot make %s", folder);
    strv_add(&paths, GIT_TABLE_LIST);
    sync_add_companions(GIT_TABLE_LIST, &list->private, &paths);
    STRV_FOREACH (path, &paths) {
        AUTO_GIT_FILE struct git_file file = {0};
        if ((r = sync_read_private(sync, path, &file)) == 0)
            r = file.present ? sync_put(sync, fd, path, &file)
                             : sync_stop(sync, EINVAL, "%s is missing", path);
        if (r < 0)
            return r;
    }
    return 0;
}

int sync_collect_reftable(struct git_sync *sync)
{
    AUTO_GIT_TABLE struct git_table before = {0}, after = {0};
    AUTO_STRV struct strv changed = {0};
    AUTO_FREE char *base = path_join(sync->place, GIT_PLACE_BASE),
                   *snapshot = path_join(sync->place, SNAPSHOT);
    const struct git_seen *tables = table_get(&sync->seen, GIT_TABLE_LIST);
    /* git never rewrites a table, and one that is in no list means nothing. */
    SYNC_FOREACH(change, sync)
    if (text_after(change->path, "reftable/") && !text_equal(change->path, GIT_TABLE_LIST))
        change->skipped = !tables || (change->base.present && change->private.present);
    if (!tables)
        return 0;
    if (!sync_find(sync, GIT_TABLE_LIST))
        return sync_stop(sync, EINVAL, GIT_TABLE_LIST " is malformed");
    SYNC_FOREACH(change, sync)
    if (change->skipped)
        return sync_stop(sync, EINVAL, "%s was rewritten", change->path);
    int r;
    if ((r = write_snapshot(sync, snapshot, tables)) < 0 || (r = list(sync, base, &before)) < 0 ||
        (r = list(sync, snapshot, &after)) < 0)
        return r;
    git_table_compare(&before, &after, &changed);
    /* An unchanged HEAD is listed too, for the branch that it names. */
    if (git_table_find(&after, "HEAD"))
        strv_add_once(&changed, "HEAD");
    STRV_FOREACH (name, &changed) {
        const char *value = git_table_get(&after, name);
        if (git_ref_replaces(name) || (value && !git_ref_value_valid(value)))
            return sync_stop(sync, EPERM, "%s would change what history appears to hold", name);
        sync_add_ref(sync, name, git_table_get(&before, name), value, tables->private.changed);
        struct git_change *change = &sync->changes[sync->count - 1];
        if (text_after(name, "refs/"))
            continue;
        change->skipped = change->optional;
        if (!sync->main_tree[0] && !change->optional)
            sync_refuse(change, "%s belongs to another work tree", name);
        change->site = xstrdup("");
        change->tree = xstrdup(sync->main_tree);
    }
    return 0;
}

int sync_plan_reftable(struct git_sync *sync)
{
    const struct git_change *tables = sync_find(sync, GIT_TABLE_LIST);
    AUTO_GIT_FILE struct git_file host = {0};
    if (!tables)
        return 0;
    int r = git_lock_take(&sync->locks, GIT_TABLE_LIST);
    if (r < 0)
        return error_from(&sync->error, r, "", "cannot take " GIT_TABLE_LIST ".lock");
    if ((r = sync_read(sync, sync->real, GIT_TABLE_LIST, &host)) < 0)
        return r;
    sync->by_plumbing = !git_file_equal(&host, &tables->base) && !git_file_equal(&host, &tables->private);
    SYNC_FOREACH(change, sync)
    {
        change->locked |= change == tables;
        if (change->kind == GIT_REF && !sync->by_plumbing)
            git_table_add(&sync->host_reftable, change->path,
                          change->base.present ? xstrdup(change->base.bytes.data) : NULL);
    }
    git_table_sort(&sync->host_reftable, false);
    return sync->by_plumbing ? list(sync, sync->common, &sync->host_reftable) : 0;
}

static int update(struct git_sync *sync, const char *const *arguments)
{
    struct git_store store = sync->store;
    AUTO_FREE char *tables = path_join(sync->common, "reftable");
    store.reftable = tables;
    store.writable_refs = true;
    return git_ask(&store, arguments, NULL, NULL, &sync->error);
}

/* The stash is its reflog. Each entry is a commit, a space and a message, and the newest comes first. */
static int list_stash(struct git_sync *sync, const char *folder, struct strv *entries)
{
    struct git_store store = sync->store;
    AUTO_FREE char *tables = xformat("%s/%s/reftable", sync->place, folder);
    AUTO_BUF struct buf answer = {0};
    store.reftable = tables;
    int r = git_ask(&store, GIT_ARGUMENTS("log", "--walk-reflogs", "--format=%H %gs", GIT_STASH, "--"), NULL,
                    &answer, &sync->error);
    strv_split(entries, buf_text(&answer), '\n');
    return r;
}

int sync_reftable_keeps_stash(struct git_sync *sync, const struct git_change *change, const char *newest)
{
    AUTO_STRV struct strv before = {0}, after = {0};
    int r;
    if (!newest[0] || !change->private.present)
        return !newest[0];
    if ((r = list_stash(sync, GIT_PLACE_BASE, &before)) < 0 || (r = list_stash(sync, SNAPSHOT, &after)) < 0)
        return r;
    for (size_t age = 1; age <= before.count && age <= after.count; age++) {
        const char *entry = before.items[before.count - age];
        if (!text_equal(entry, after.items[after.count - age]))
            return 0;
        if (strncmp(entry, newest, git_object_name_length(newest)) == 0)
            return 1;
    }
    return 0;
}

static int replay_stash(struct git_sync *sync)
{
    AUTO_STRV struct strv entries = {0};
    int r = list_stash(sync, SNAPSHOT, &entries);
    if (r == 0 && entries.count)
        r = update(sync, GIT_ARGUMENTS("update-ref", "-d", GIT_STASH));
    for (size_t i = entries.count; r == 0 && i-- > 0;) {
        char *name = entries.items[i];
        size_t length = git_object_name_length(name);
        if (!length || name[length] != ' ')
            continue;
        name[length] = '\0';
        r = update(sync, GIT_ARGUMENTS("update-ref", "-m", name[length + 1] ? name + length + 1 : "stash",
                                       GIT_STASH, name));
    }
    return r;
}

static char *first_line(const struct git_file *file)
{
    return xstrndup(buf_text(&file->bytes), strcspn(buf_text(&file->bytes), "\n"));
}

int sync_update_ref(struct git_sync *sync, const struct git_change *change)
{
    AUTO_FREE char *value = first_line(&change->private), *before = first_line(&change->base);
    const char *name = change->path, *target = text_after(value, "ref: ");
    /* git refuses the update if the ref has moved since it was compared. */
    const char *expected = text_after(before, "ref: ") || !text_after(name, "refs/") ? NULL : before;
    if (target)
        return update(sync, GIT_ARGUMENTS("symbolic-ref", "--", name, target));
    if (!change->private.present)
        return update(sync, GIT_ARGUMENTS("update-ref", "--no-deref", "-d", "--", name, expected));
    if (text_equal(name, GIT_STASH))
        return replay_stash(sync);
    return update(sync, GIT_ARGUMENTS("update-ref", "--no-deref", "-m", "stile: from a call", "--", name,
                                      value, expected));
}
