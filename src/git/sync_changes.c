/* Sorts what a call changed in its private git folder into what may cross and what may not. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "git/private.h"
#include "git/sync_state.h"
#include "git/worktrees.h"

/* Where in the git folder a file is. */
struct location {
    char *prefix;      /* "" or "worktrees/NAME" */
    const char *inner; /* the rest of the path */
    char *tree;        /* the work tree that it is about; NULL unless the call may change that */
    bool is_new;       /* a linked worktree that the call added */
};

static void location_free(struct location *location)
{
    free(location->prefix);
    free(location->tree);
}

static bool has_file(int folder, const char *prefix, const char *name)
{
    AUTO_FREE char *path = path_join(prefix, name);
    return faccessat(folder, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

static const struct git_seen *find_seen(const struct git_sync *sync, const char *prefix, const char *name)
{
    AUTO_FREE char *path = path_join(prefix, name);
    return table_get(&sync->seen, path);
}

/* A worktree that the call added crosses if it is in the workspace and wired up as git does it. */
static char *new_linked_tree(struct git_sync *sync, const char *prefix)
{
    const struct git_seen *back = find_seen(sync, prefix, "gitdir"),
                          *common = find_seen(sync, prefix, "commondir");
    if (!back || !common || has_file(sync->base, prefix, "HEAD"))
        return NULL;
    AUTO_FREE char *site = path_join(sync->common, prefix);
    struct git_worktree worktree = {0};
    if (git_worktree_find(sync->quarantine->workspace, site, &back->private.bytes, &common->private.bytes,
                          &worktree))
        git_worktree_keep(sync->quarantine, &worktree);
    return worktree.tree;
}

static int locate(struct git_sync *sync, const char *path, struct location *location)
{
    size_t length = git_worktree_prefix(path);
    location->prefix = xstrndup(path, length);
    location->inner = path + length + (length > 0);
    if (!length) {
        location->tree = sync->main_tree[0] ? xstrdup(sync->main_tree) : NULL;
        return 0;
    }
    location->is_new = !has_file(sync->base, location->prefix, "gitdir");
    /* Until the call ends, it can write the hooks in that tree. */
    if (location->is_new && sync->moment == GIT_DURING)
        return sync_hold(sync);
    location->tree = location->is_new
                         ? new_linked_tree(sync, location->prefix)
                         : git_private_linked_tree(sync->cleanup, sync->common, sync->base, location->prefix);
    return 0;
}

static bool is_object(enum git_kind kind)
{
    return kind == GIT_OBJECT || kind == GIT_LFS_OBJECT || kind == GIT_DERIVED;
}

static enum git_kind kind_in_worktree(const struct git_sync *sync, const struct location *location,
                                      const struct git_rule *rule, enum git_kind kind, bool created)
{
    const struct git_seen *head = find_seen(sync, location->prefix, "HEAD");
    if (head ? !head->private.present : location->is_new)
        return created || has_file(AT_FDCWD, location->tree, ".git") ? GIT_FOREIGN
                                                                     : GIT_STATE; /* a removal */
    if (text_equal(location->inner, "gitdir") || text_equal(location->inner, "commondir"))
        return location->is_new ? GIT_STATE : GIT_FOREIGN;
    if (kind == GIT_REF)
        return GIT_STATE;
    return is_object(kind) || kind == GIT_PACKED_REFS || (kind == GIT_CONFIG && rule->shared) ? GIT_FOREIGN
                                                                                              : kind;
}

static enum git_kind judge(const struct git_sync *sync, const struct location *location,
                           const struct git_rule *rule, const struct git_seen *seen)
{
    static const char *const operations[] = {"rebase-merge/*", "rebase-apply/*", "sequencer/*", NULL};
    bool linked = location->prefix[0], removed = !seen->private.present;
    bool ends_operation = removed && text_matches_any(location->inner, operations);
    /* A file that stayed behind would keep its folder, and with it the operation or the worktree. */
    if (rule->kind == GIT_INERT && !ends_operation && !(removed && linked))
        return GIT_INERT;
    if (seen->private.irregular || seen->base.irregular)
        return GIT_FOREIGN;
    /* gc expires the logs of work trees that the call cannot see, and prunes those trees. */
    if (!location->tree && (linked || !rule->shared))
        return removed || rule->kind == GIT_LOG || rule->kind == GIT_NOTEPAD ? GIT_INERT : GIT_FOREIGN;
    enum git_kind kind = ends_operation ? GIT_STATE : rule->kind;
    if (linked)
        kind = kind_in_worktree(sync, location, rule, kind, !seen->base.present);
    if (removed)
        return kind == GIT_CONFIG && rule->shared ? GIT_FOREIGN : kind;
    return !is_object(kind) && git_rule_accepts(rule, &seen->private.bytes) ? kind : GIT_FOREIGN;
}

static int add_change(struct git_sync *sync, struct git_seen *seen, struct location *location,
                      const struct git_rule *rule, enum git_kind kind)
{
    struct git_change *change = sync_add(sync, seen->path, kind);
    change->base = seen->base;
    change->private = seen->private;
    change->base.borrowed = change->private.borrowed = true;
    /* An index is large, and is never merged in place. */
    if (kind != GIT_INDEX)
        git_file_copy(&change->private, &seen->private);
    if (location->prefix[0] || !rule->shared) {
        change->site = TAKE(location->prefix);
        change->tree = TAKE(location->tree);
    }
    if (change->private.present && rule->cleans &&
        rule->cleans(&change->private.bytes, buf_text(&change->base.bytes))) {
        AUTO_FREE char *what = xformat("commands in %s", seen->path);
        if (sync->moment == GIT_DURING)
            return sync_hold(sync);
        sync_drop(sync, seen, what);
    }
    return 0;
}

/* A commit that only its HEAD names is rescued. */
static void refuse_worktree(struct git_sync *sync, struct git_seen *seen, const struct location *location)
{
    const struct git_seen *back = find_seen(sync, location->prefix, "gitdir");
    const char *line = back ? buf_text(&back->private.bytes) : "";
    AUTO_FREE char *folder = path_join(sync->common, location->prefix),
                   *written = xstrndup(line, strcspn(line, "\n"));
    AUTO_FREE char *entry = path_clean(folder, written), *tree = path_parent(entry);
    /* The call removed the tree itself, or never finished it. */
    if (!back || path_within(tree, &sync->cleanup->of[CLEANUP_WRITABLE])) {
        sync_drop(sync, seen, seen->path);
        return;
    }
    seen->fate = FATE_STAYS;
    sync->spoilt = true;
    if (!text_equal(location->inner, "HEAD"))
        return;
    struct git_change *change = sync_add(sync, seen->path, GIT_STATE);
    if (git_rule_accepts(git_rule_find("HEAD"), &seen->private.bytes))
        git_file_copy(&change->private, &seen->private);
    sync_refuse(change,
                "the new worktree %s is outside the workspace, so it is not on the host; make it inside, or "
                "pass --add-dir with the folder above it",
                tree);
}

/* The host's recorded resolutions come in, and a call's never go out: the host's git would write them to any
 * file, protected or not. git crashes unless MERGE_RR and rr-cache fit, so they go back together. */
static void keep_rerere_inside(struct git_sync *sync, struct git_seen *seen, struct location *location)
{
    bool is_list = text_equal(location->inner, "MERGE_RR");
    /* The host's git would take whatever those files hold later for their resolution. */
    if (is_list && seen->base.bytes.length && location->tree) {
        struct git_change *removal = sync_add(sync, seen->path, GIT_NOTEPAD);
        git_file_copy(&removal->base, &seen->base);
        removal->site = TAKE(location->prefix);
        removal->tree = TAKE(location->tree);
    }
    if (is_list && !seen->private.bytes.length)
        return;
    if (sync->moment == GIT_DURING) {
        seen->fate = FATE_WAITS;
        sync->waiting = true;
        return;
    }
    sync->spoilt |= sync->moment != GIT_LAST;
    if (seen->private.present && text_after(path_name(seen->path), "postimage"))
        strv_add_once(&sync->news,
                      "The conflict resolution that rerere recorded in the call was dropped. Only "
                      "those recorded outside stile are replayed.");
}

static int consider(struct git_sync *sync, struct git_seen *seen)
{
    enum git_kind kind = git_rule_find(seen->path)->kind;
    if (kind == GIT_REF || kind == GIT_PACKED_REFS)
        return 0;
    AUTO(location_free) struct location location = {0};
    int r = locate(sync, seen->path, &location);
    if (r < 0)
        return r;
    const struct git_rule *rule = git_rule_find(location.inner);
    kind = judge(sync, &location, rule, seen);
    bool lost_head =
        kind == GIT_FOREIGN && text_equal(location.inner, "HEAD") && location.tree && !location.is_new;
    if (lost_head && (!location.prefix[0] || seen->private.present))
        return sync_stop(sync, EINVAL, "the call left no valid %s", seen->path);
    if (lost_head && sync->moment != GIT_DURING)
        sync_refuse(sync_add(sync, seen->path, GIT_STATE),
                    "the worktree %s stays, though its files may be gone. Run `git worktree remove --force` "
                    "as a command "
                    "of its own, and not from a script",
                    location.tree);
    /* Half of an operation's state would mislead the host's git. */
    if (kind == GIT_FOREIGN && sync->moment == GIT_DURING && rule->kind != GIT_FOREIGN)
        return sync_postpone(sync);
    if (location.is_new && !location.tree && seen->private.present)
        refuse_worktree(sync, seen, &location);
    else if (kind == GIT_FOREIGN)
        sync_drop(sync, seen, seen->path);
    else if (kind == GIT_INERT)
        seen->fate = rule->kind == GIT_INERT && sync->moment != GIT_LAST ? FATE_STAYS : FATE_FOLLOWS;
    if (kind == GIT_INERT && (text_equal(location.inner, "MERGE_RR") || text_after(seen->path, "rr-cache/")))
        keep_rerere_inside(sync, seen, &location);
    return kind == GIT_FOREIGN || kind == GIT_INERT ? 0 : add_change(sync, seen, &location, rule, kind);
}

/* After `rm -rf .git`, the absence of every ref is not something to carry over. */
static int check_whole(struct git_sync *sync)
{
    const struct git_seen *head = table_get(&sync->seen, "HEAD"), *config = table_get(&sync->seen, "config");
    AUTO_CLOSE int refs = nofollow_open_folder(sync->private, "refs");

    /* Refs in the other format would cross, and the setting that makes git read them would not. */
    struct git_format format =
        config && config->private.present ? git_settings_format(&config->private.bytes) : sync->format;
    if (format.reftable != sync->format.reftable || format.hash_size != sync->format.hash_size ||
        (!format.reftable && (table_get(&sync->seen, GIT_TABLE_LIST) ||
                              (head && text_equal(buf_text(&head->private.bytes), GIT_REFTABLE_HEAD)))))
        return sync_stop(sync, EINVAL,
                         "a change of the format of refs or objects can only be made outside stile");
    if (refs < 0 || (head && !git_rule_accepts(git_rule_find("HEAD"), &head->private.bytes)))
        return sync_stop(sync, EINVAL, "the call left no valid HEAD and refs");
    return 0;
}

/* Ties the branch that a work tree is on to that tree's HEAD and index. */
static int tie_branch(struct git_sync *sync, const char *site, const char *tree)
{
    AUTO_GIT_FILE struct git_file head = {0};
    AUTO_FREE char *path = path_join(site, "HEAD");
    const struct git_change *listed = sync->format.reftable && !site[0] ? sync_find(sync, "HEAD") : NULL;
    int r = listed ? 0 : sync_read_private(sync, path, &head);
    const char *target = text_after(buf_text(listed ? &listed->private.bytes : &head.bytes), "ref: ");
    AUTO_FREE char *name = target ? xstrndup(target, strcspn(target, "\n")) : NULL;
    struct git_change *branch = name ? sync_find(sync, name) : NULL;
    if (branch && !branch->site) {
        branch->site = xstrdup(site);
        branch->tree = xstrdup(tree);
    }
    return r;
}

int sync_collect(struct git_sync *sync)
{
    AUTO_FREE struct git_seen **sorted = (struct git_seen **)table_sorted(&sync->seen);
    int r = check_whole(sync);
    for (struct git_seen **seen = sorted; r == 0 && *seen; seen++)
        r = consider(sync, *seen);
    if (r == 0)
        r = sync->format.reftable ? sync_collect_reftable(sync) : sync_collect_refs(sync);
    if (r == 0)
        r = sync_collect_lists(sync);
    if (r == 0 && sync->main_tree[0])
        r = tie_branch(sync, "", sync->main_tree);
    if (r == 0)
        r = sync_remove_marks(sync);
    SYNC_FOREACH(change, sync)
    {
        if (r == 0 && change->kind == GIT_INDEX && change->private.present)
            r = sync_check_index(sync, change);
        if (r == 0 && change->site && change->site[0] && change->kind != GIT_REF)
            r = tie_branch(sync, change->site, change->tree);
    }
    return r;
}
