/* Every change is locked and compared with the host's version before any is written, so that those which
 * belong together can all be held back if one of them conflicts. */
#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "git/sync_state.h"

static void conflict(struct git_change *change, const char *what)
{
    sync_refuse(change, "%s was also changed outside the call", what);
}

/* `git submodule update` sets it. It is left out: git finds the same tree by its ".git" file. */
static bool names_own_tree(const struct git_sync *sync, const struct git_change *change, const char *name)
{
    AUTO_GIT_CONFIG struct git_config config = {0};
    if (!text_equal(name, "core.worktree") ||
        !git_config_parse(change->private.bytes.data, change->private.bytes.length, &config))
        return false;
    const char *value = git_config_get(&config, name);
    AUTO_FREE char *tree = value ? path_clean(sync->common, value) : NULL;
    return tree && text_equal(tree, sync->main_tree);
}

/* How many settings would be dropped even with git:write. */
static size_t count_never_landing(const struct workspace *workspace, const struct git_change *change,
                                  const struct git_file *host)
{
    AUTO_GIT_SETTINGS struct git_settings_outcome outcome = {0};
    git_settings_merge(&(struct git_settings_scope){workspace}, &change->base.bytes, &change->private.bytes,
                       &host->bytes, &outcome);
    return outcome.dropped.count;
}

/* One by one, so that the commits get their rescue refs. */
static int refuse_all_for(struct git_sync *sync, const char *url_setting)
{
    SYNC_FOREACH(change, sync)
    if (change->optional)
        change->skipped = true;
    else if (!change->skipped)
        sync_refuse(change,
                    "%s must be an http(s), ssh or git URL, or an absolute path that calls cannot write",
                    url_setting);
    return 0;
}

static int merge_config(struct git_sync *sync, struct git_change *change, const struct git_file *host)
{
    const struct workspace *workspace = sync->quarantine->workspace;
    const struct git_settings_scope scope = {workspace, .frozen = !sync_may_rewrite(sync, change)};
    struct git_seen *seen = table_get(&sync->seen, change->path);
    AUTO_GIT_SETTINGS struct git_settings_outcome outcome = {0};
    if (!git_settings_merge(&scope, &change->base.bytes, &change->private.bytes, &host->bytes, &outcome))
        sync_drop(sync, seen, "config (malformed)");
    STRV_FOREACH (name, &outcome.dropped) {
        static const char *const structural[] = {"core.sparsecheckout*", "index.sparse", "extensions.*",
                                                 NULL};
        static const char *const urls[] = {"remote.*.url", "remote.*.pushurl", NULL};
        if (names_own_tree(sync, change, name) || git_setting_is_cache(name))
            continue;
        /* Without it the host's git would misread the rest. */
        if (text_matches_any(name, structural))
            return sync->moment == GIT_DURING
                       ? sync_hold(sync)
                       : sync_stop(sync, EPERM, "the call changed the setting %s, %s", name,
                                   scope.frozen ? GIT_NEEDS_GRANT : "which can only be done outside stile");
        /* Without it the remote's refs, and the branches that name it, would be of no use. */
        if (!scope.frozen && text_matches_any(name, urls))
            return sync->moment == GIT_DURING ? sync_hold(sync) : refuse_all_for(sync, name);
        AUTO_FREE char *what = xformat("setting %s", name);
        sync_drop(sync, seen, what);
        /* git-lfs writes its own. */
        sync->dropped_setting |= !scope.frozen && !text_after(name, "lfs.");
    }
    if (scope.frozen && sync->moment != GIT_DURING &&
        outcome.dropped.count > count_never_landing(workspace, change, host))
        strv_add(&sync->news, "The call changed git's settings, " GIT_NEEDS_GRANT ".");
    change->skipped = !outcome.changed || seen->fate == FATE_WAITS;
    if (outcome.conflict)
        conflict(change, outcome.conflict);
    STRV_FOREACH (name, &outcome.repointed)
        if (!change->skipped)
            strv_format(&sync->news, "The call changed where a git remote leads: %s.", name);
    git_file_set_text(&change->private,
                      outcome.text.length || change->private.present ? buf_text(&outcome.text) : NULL);
    return 0;
}

/* Both sides wrote the log. Added lines are put together; if the call rewrote it, the host's stands. */
static void merge_log(struct git_change *change, const struct git_file *host)
{
    struct buf *private = &change->private.bytes, *base = &change->base.bytes;
    bool rewritten =
        private->length <= base->length || memcmp(private->data, buf_text(base), base->length) != 0;
    if (rewritten && text_equal(change->path, GIT_STASH_LOG))
        conflict(change, GIT_STASH);
    if (rewritten || memmem(buf_text(&host->bytes), host->bytes.length, private->data + base->length,
                            private->length - base->length)) {
        change->skipped = true;
        return;
    }
    struct buf merged = {0};
    buf_add(&merged, buf_text(&host->bytes), host->bytes.length);
    /* git skips a line that was cut off. */
    if (merged.length && merged.data[merged.length - 1] != '\n')
        buf_add_char(&merged, '\n');
    buf_add(&merged, private->data + base->length, private->length - base->length);
    buf_free(private);
    *private = merged;
}

static int merge_ref(struct git_sync *sync, struct git_change *change, const struct git_file *host)
{
    /* A sync that was killed may have written it, and the host gone on from there. */
    int crossed = sync->moment == GIT_RECOVERY ? sync_is_ancestor(sync, &change->private, host) : 0;
    if (crossed == 0)
        conflict(change, change->path);
    change->skipped = true;
    return crossed < 0 ? crossed : 0;
}

static int merge(struct git_sync *sync, struct git_change *change)
{
    AUTO_GIT_FILE struct git_file host = {0};
    if (change->kind == GIT_INDEX && sync_looks_unchanged(sync, sync->real, change->path))
        return 0;
    int r = change->kind == GIT_REF ? sync_read_ref(sync, change->path, &host)
                                    : sync_read(sync, sync->real, change->path, &host);
    if (r < 0)
        return r;
    change->host_length = host.bytes.length;
    if (change->kind == GIT_CONFIG)
        return merge_config(sync, change, &host);
    if (git_file_equal(&host, &change->base))
        return 0;
    sync->diverged = true;
    /* In a reftable, the refs outside "refs/" are git's notes to itself, HEAD aside. */
    bool is_note = change->kind == GIT_NOTEPAD || git_rule_find(change->path)->kind == GIT_NOTEPAD;
    if (change->optional || git_file_equal(&host, &change->private))
        change->skipped = true;
    else if (change->kind == GIT_LOG)
        merge_log(change, &host);
    else if (change->kind == GIT_INDEX)
        return sync_merge_index(sync, change, &host);
    else if (change->kind == GIT_REF && !is_note)
        return merge_ref(sync, change, &host);
    else if (!is_note)
        conflict(change, change->path);
    return 0;
}

/* A ref "a" that goes away stands in the way of "a/b" until then, so that one is locked later. */
static bool waits_for_removal(const struct git_sync *sync, const char *path)
{
    SYNC_FOREACH(change, sync)
    if (!change->private.present && path_beneath(path, change->path))
        return true;
    return false;
}

static bool is_file(const struct git_sync *sync, const struct git_change *change)
{
    return change->kind != GIT_REF || !sync->format.reftable;
}

/* That leaves the log's folder as it was, so the next sync need not look through it. */
static bool may_append(const struct git_sync *sync, const struct git_change *log)
{
    struct identity file;
    const char *name = text_after(log->path, "logs/");
    const struct git_change *ref = name ? sync_find(sync, name) : NULL;
    const struct buf *base = &log->base.bytes, *private = &log->private.bytes;
    return ref && ref->kind == GIT_REF && ref->locked && private->length > base->length &&
           memcmp(private->data, buf_text(base), base->length) == 0 &&
           identity_read(sync->real, log->path, &file) == 0 && file.type == S_IFREG &&
           faccessat(sync->real, log->path, W_OK, AT_EACCESS) == 0;
}

static int lock(struct git_sync *sync, struct git_change *change)
{
    AUTO_STRV struct strv staged = {0};
    int r = git_lock_take(&sync->locks, change->path);
    change->locked = r == 0;
    if (r == 0 || (r == -ENOTDIR && waits_for_removal(sync, change->path)))
        return 0;
    if (r != -EEXIST && r != -ENOTDIR)
        return error_from(&sync->error, r, "", "cannot lock %s", change->path);
    if (r == -EEXIST && sync->moment == GIT_DURING)
        return sync_postpone(sync);
    if (change->optional || change->kind == GIT_LOG ||
        (change->kind == GIT_INDEX && sync_list_staged(sync, change, &staged) && !staged.count))
        change->skipped = true;
    else if (r == -EEXIST)
        sync_refuse(change, "%s.lock is held by another git, or was left by one", change->path);
    else
        sync_refuse(change, "a ref that was made outside the call stands in the way of %s", change->path);
    return 0;
}

static void hold_back_with(struct git_sync *sync, const struct git_change *refused)
{
    SYNC_FOREACH(change, sync)
    {
        const char *ref = text_after(change->path, "logs/");
        bool same_site = !(change->packed && change->optional) && refused->site && change->site &&
                         text_equal(refused->site, change->site);
        /* The stash is its log. */
        bool same_stash = text_equal(refused->path, GIT_STASH_LOG) && text_equal(change->path, GIT_STASH);
        if ((same_site || same_stash) && change->kind == GIT_REF && !change->skipped && !change->optional)
            sync_refuse(change, "%s", refused->refusal);
        change->skipped |=
            same_site || text_equal(ref, refused->path) || text_equal(change->path, GIT_REF_LIST);
    }
}

/* Returns whether anything is refused. */
static bool hold_back(struct git_sync *sync)
{
    bool any = false;
    /* Twice, since a branch that is held back with its index takes its log along. */
    for (int round = 0; round < 2; round++) {
        SYNC_FOREACH(change, sync)
        {
            any |= change->refusal != NULL;
            if (change->refusal)
                hold_back_with(sync, change);
        }
    }
    return any;
}

static int fill(struct git_sync *sync, const struct git_change *change)
{
    /* Like git, it does not wait for what can be made again. */
    bool durable = change->kind != GIT_LOG && change->kind != GIT_NOTEPAD && change->kind != GIT_INDEX;
    int r = git_lock_fill(&sync->locks, change->path, &change->private.bytes,
                          change->kind == GIT_INDEX ? &change->private.time : NULL, durable);
    return r < 0 ? error_from(&sync->error, r, "", "cannot write %s", change->path) : 0;
}

static bool is_written(const struct git_change *change)
{
    return !change->skipped && change->private.present && !(change->kind == GIT_REF && change->optional);
}

static void skip_tables(struct git_sync *sync)
{
    SYNC_FOREACH(change, sync)
    change->skipped |= text_after(change->path, "reftable/") != NULL;
}

static int prepare(struct git_sync *sync)
{
    int r = sync->format.reftable ? sync_plan_reftable(sync) : 0;
    sync->diverged = sync->by_plumbing;
    if (sync->by_plumbing)
        skip_tables(sync);
    SYNC_FOREACH(change, sync)
    if (r == 0 && !change->skipped && !change->locked && is_file(sync, change) && change->kind != GIT_LOG)
        r = lock(sync, change);
    SYNC_FOREACH(change, sync)
    if (r == 0 && !change->skipped && change->kind == GIT_LOG &&
        !(change->appends = may_append(sync, change)))
        r = lock(sync, change);
    if (r == 0 && !sync->format.reftable)
        r = sync_lock_packed(sync);
    SYNC_FOREACH(change, sync)
    if (r == 0 && !change->skipped)
        r = merge(sync, change);
    hold_back(sync);
    SYNC_FOREACH(change, sync)
    if (r == 0)
        r = sync_check_ref_name(sync, change);
    if (hold_back(sync) && sync->format.reftable) {
        sync->by_plumbing = true;
        skip_tables(sync);
    }
    SYNC_FOREACH(change, sync)
    if (r == 0 && change->locked && is_written(change))
        r = fill(sync, change);
    return r;
}

static int append_log(const struct git_sync *sync, const struct git_change *change)
{
    const struct buf *lines = &change->private.bytes;
    AUTO_CLOSE int fd =
        fd_open(sync->real, change->path, O_WRONLY | O_APPEND | O_NONBLOCK, 0, RESOLVE_NO_SYMLINKS);
    int r = fd < 0 ? fd
                   : fd_write_all(fd, lines->data + change->host_length, lines->length - change->host_length);
    if (r < 0 && fd >= 0)
        (void)!ftruncate(fd, (off_t)change->host_length);
    return r;
}

static int write_change(struct git_sync *sync, struct git_change *change)
{
    if (change->appends)
        return append_log(sync, change);
    int r = change->locked ? 0 : git_lock_take(&sync->locks, change->path);
    if (r == 0 && !change->locked)
        r = fill(sync, change);
    return r < 0 ? r : git_lock_commit(&sync->locks, change->path);
}

enum git_pass sync_pass_of(const char *path, bool written)
{
    if (text_equal(path, GIT_PACKED) || (text_ends_with(path, ".ref") && strstr(path, "reftable/")))
        return written ? PASS_STORES : PASS_OLD_STORES;
    return !written ? PASS_REMOVALS : text_equal(path, "HEAD") ? PASS_HEAD : PASS_WRITES;
}

static int apply_files(struct git_sync *sync)
{
    int r = sync_write_packed(sync);
    for (enum git_pass pass = 0; pass < PASS_COUNT; pass++) {
        SYNC_FOREACH(change, sync)
        {
            if (r < 0 || change->skipped || !is_file(sync, change) ||
                sync_pass_of(change->path, is_written(change)) != pass)
                continue;
            r = is_written(change) ? write_change(sync, change) : git_lock_delete(&sync->locks, change->path);
            if (r < 0)
                error_from(&sync->error, r, "", "only part of them did, since %s cannot be written",
                           change->path);
        }
    }
    return r;
}

static int apply_by_plumbing(struct git_sync *sync)
{
    const struct git_change *tables = sync_find(sync, GIT_TABLE_LIST);
    int r = tables ? nofollow_remove(sync->real, GIT_TABLE_LIST ".lock") : 0;
    if (r < 0)
        return error_from(&sync->error, r, "", "cannot unlock " GIT_TABLE_LIST);
    for (int writing = 0; writing < 2; writing++)
        SYNC_FOREACH(change, sync)
    if (r == 0 && change->kind == GIT_REF && !change->skipped && change->private.present == writing)
        r = sync_update_ref(sync, change);
    return r;
}

int sync_outward(struct git_sync *sync)
{
    AUTO_FREE char *ledger = path_join(sync->place, "locks");
    int r = git_locks_open(&sync->locks, ledger, sync->moment != GIT_DURING);
    if (r < 0)
        return error_from(&sync->error, r, "", "cannot write %s", ledger);
    if ((r = prepare(sync)) < 0 || (sync->by_plumbing && (r = apply_by_plumbing(sync)) < 0) ||
        (r = apply_files(sync)) < 0)
        return r;
    SYNC_FOREACH(change, sync)
    sync->memory->crossings += !change->skipped && !change->optional;
    sync_note_floors(sync);
    return sync_rescue(sync);
}
