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

/* The stash is its reflog. Each entry is a commit, a space and a message, and the newest comes first.
 * `folder` is absolute, or in the place. */
static int list_stash(struct git_sync *sync, const char *folder, struct strv *entries)
{
    struct git_store store = sync->store;
    AUTO_FREE char *above = path_clean(sync->place, folder), *tables = path_join(above, "reftable");
    AUTO_BUF struct buf answer = {0};
    store.reftable = tables;
    int r = git_ask(&store, GIT_ARGUMENTS("log", "--walk-reflogs", "--format=%H %gs", GIT_STASH, "--"), NULL,
                    &answer, &sync->error);
    strv_split(entries, buf_text(&answer), '\n');
    return r;
}

/* 1 if both have the same entries, otherwise 0. */
static int stashes_agree(struct git_sync *sync, const char *one, const char *other)
{
    AUTO_STRV struct strv left = {0}, right = {0};
    int r;
    if ((r = list_stash(sync, one, &left)) < 0 || (r = list_stash(sync, other, &right)) < 0)
        return r;
    AUTO_FREE char *left_text = strv_join(&left, "\n"), *right_text = strv_join(&right, "\n");
    return text_equal(left_text, right_text);
}

/* Writes the call's tables in `site`, as they were seen, to where it cannot change them. */
static int write_snapshot(struct git_sync *sync, const char *folder, const char *site,
                          const struct git_file *list)
{
    AUTO_STRV struct strv paths = {0};
    int r = tree_remove(AT_FDCWD, folder);
    if (r == 0)
        r = folder_make(AT_FDCWD, folder, 0755);
    AUTO_CLOSE int fd = r < 0 ? r : nofollow_open_folder(AT_FDCWD, folder);
    if (fd < 0)
        return error_from(&sync->error, fd, "", "cannot make %s", folder);
    strv_add(&paths, GIT_TABLE_LIST);
    sync_add_companions(GIT_TABLE_LIST, list, &paths);
    STRV_FOREACH (path, &paths) {
        AUTO_GIT_FILE struct git_file file = {0};
        AUTO_FREE char *source = path_join(site, path);
        if ((r = sync_read_private(sync, source, &file)) == 0)
            r = file.present ? sync_put(sync, fd, path, &file)
                             : sync_stop(sync, EINVAL, "%s is missing", source);
        if (r < 0)
            return r;
    }
    return 0;
}

/* In a linked worktree git lists whatever its own tables hold among the repository's refs. */
static int check_linked_tables(struct git_sync *sync, const char *snapshot, const char *site)
{
    static const char *const own[] = {"refs/bisect/*", "refs/rewritten/*", "refs/worktree/*", NULL};
    AUTO_GIT_FILE struct git_file tables = {0};
    AUTO_GIT_TABLE struct git_table refs = {0};
    AUTO_FREE char *path = path_join(site, GIT_TABLE_LIST);
    int r = sync_read_private(sync, path, &tables);
    if (r < 0 || !tables.present || (r = write_snapshot(sync, snapshot, site, &tables)) < 0 ||
        (r = list(sync, snapshot, &refs)) < 0)
        return r;
    for (const struct git_row *ref = refs.rows; ref && ref < refs.rows + refs.count; ref++)
        if (text_after(ref->name, "refs/") && !text_matches_any(ref->name, own))
            return sync_stop(sync, EPERM, "%s does not belong in the tables of %s", ref->name, site);
    return 0;
}

static int check_all_linked_tables(struct git_sync *sync, const char *snapshot)
{
    AUTO_STRV struct strv sites = {0};
    int r = 0;
    SYNC_FOREACH(change, sync)
    if (change->site && text_after(change->path + strlen(change->site), "/reftable/"))
        strv_add_once(&sites, change->site);
    STRV_FOREACH (site, &sites)
        r = r < 0 ? r : check_linked_tables(sync, snapshot, site);
    return r;
}

/* Dropping any stash but the newest leaves the ref as it is. */
static int collect_older_stashes(struct git_sync *sync, const char *value, int64_t changed)
{
    int same = value && !sync_find(sync, GIT_STASH) ? stashes_agree(sync, GIT_PLACE_BASE, SNAPSHOT) : 1;
    if (same == 0) {
        sync_add_ref(sync, GIT_STASH, value, value, changed);
        sync->changes[sync->count - 1].optional = false;
    }
    return same < 0 ? same : 0;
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
    int r = check_all_linked_tables(sync, snapshot);
    if (r < 0 || !tables)
        return r;
    if (!sync_find(sync, GIT_TABLE_LIST))
        return sync_stop(sync, EINVAL, GIT_TABLE_LIST " is malformed");
    SYNC_FOREACH(change, sync)
    if (change->skipped)
        return sync_stop(sync, EINVAL, "%s was rewritten", change->path);
    if ((r = write_snapshot(sync, snapshot, "", &tables->private)) < 0 ||
        (r = list(sync, base, &before)) < 0 || (r = list(sync, snapshot, &after)) < 0)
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
    return collect_older_stashes(sync, git_table_get(&after, GIT_STASH), tables->private.changed);
}

/* The value of the ref does not tell whether the host dropped an older stash. */
static int compare_stash(struct git_sync *sync)
{
    struct git_change *stash = sync_find(sync, GIT_STASH);
    const char *host = git_table_get(&sync->host_reftable, GIT_STASH);
    if (!stash || !host || !text_equal(host, buf_text(&stash->base.bytes)))
        return 0;
    int same = stashes_agree(sync, sync->common, GIT_PLACE_BASE);
    if (same == 0 && stash->private.present && (same = stashes_agree(sync, sync->common, SNAPSHOT)) > 0)
        stash->skipped = true;
    if (same == 0)
        sync_refuse(stash, GIT_STASH " was also changed outside the call");
    return same < 0 ? same : 0;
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
    if (!sync->by_plumbing || (r = list(sync, sync->common, &sync->host_reftable)) < 0)
        return r;
    return compare_stash(sync);
}

static int update(struct git_sync *sync, const char *const *arguments)
{
    struct git_store store = sync->store;
    AUTO_FREE char *tables = path_join(sync->common, "reftable");
    store.reftable = tables;
    store.writable_refs = true;
    return git_ask(&store, arguments, NULL, NULL, &sync->error);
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

static int list_both_stashes(struct git_sync *sync, const struct git_change *change, struct strv *before,
                             struct strv *after)
{
    int r = change->base.present ? list_stash(sync, GIT_PLACE_BASE, before) : 0;
    return r < 0 ? r : list_stash(sync, SNAPSHOT, after);
}

int sync_reftable_list_new_stashes(struct git_sync *sync, const struct git_change *change,
                                   struct strv *commits)
{
    AUTO_STRV struct strv before = {0}, after = {0};
    int r = list_both_stashes(sync, change, &before, &after);
    STRV_FOREACH (entry, &after)
        if (!strv_has(&before, entry))
            strv_add_owned(commits, xstrndup(entry, git_object_name_length(entry)));
    return r;
}

/* As `git stash drop` and `git stash store` would, so that the entries that stay are never off the list. */
static int replay_stash(struct git_sync *sync, const struct git_change *change, const char *expected)
{
    AUTO_STRV struct strv before = {0}, after = {0};
    int r = list_both_stashes(sync, change, &before, &after);
    size_t left = after.count;
    for (size_t i = before.count; r == 0 && i-- > 0;) {
        AUTO_FREE char *entry = xformat(GIT_STASH "@{%zu}", i);
        if (left && text_equal(before.items[i], after.items[left - 1]))
            left--;
        else if (i || left < after.count)
            r = update(sync, GIT_ARGUMENTS("reflog", "delete", "--updateref", "--rewrite", entry));
        else
            r = update(sync, GIT_ARGUMENTS("update-ref", "-d", GIT_STASH, expected));
    }
    while (r == 0 && left-- > 0) {
        char *name = after.items[left];
        size_t length = git_object_name_length(name);
        if (!length || name[length] != ' ')
            continue;
        name[length] = '\0';
        r = update(sync, GIT_ARGUMENTS("update-ref", "--create-reflog", "-m",
                                       name[length + 1] ? name + length + 1 : "stash", GIT_STASH, name));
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
        return replay_stash(sync, change, expected);
    return update(sync, GIT_ARGUMENTS("update-ref", "--no-deref", "-m", "stile: from a call", "--", name,
                                      value, expected));
}
