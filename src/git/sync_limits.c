/* Without git:write a call may only add to history. And where a work tree reaches beyond what calls can
 * write, HEAD and the index must not move away from the files that stay behind. */
#include <errno.h>
#include <string.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/path.h"
#include "base/text.h"
#include "git/sync_state.h"

#define QUIET_TIME (300 * MILLISECOND)

/* A call may take back what it added itself, even if that has crossed meanwhile. */
struct floor {
    const char *value, *made; /* "" for none */
    char path[];
};

bool sync_may_rewrite(const struct git_sync *sync, const struct git_change *change)
{
    int64_t since = sync->memory->write_since;
    return since && (!change->private.changed || change->private.changed >= since);
}

/* What the change must keep. */
static const char *floor_of(const struct git_sync *sync, const struct git_change *change)
{
    const struct floor *floor = table_get(&sync->memory->floors, change->path);
    const char *base = buf_text(&change->base.bytes);
    return floor && text_equal(floor->made, base) ? floor->value : base;
}

void sync_note_floors(struct git_sync *sync)
{
    SYNC_FOREACH(change, sync)
    {
        if (change->skipped || sync_may_rewrite(sync, change) ||
            (change->kind != GIT_REF && !text_equal(change->path, GIT_STASH_LOG)))
            continue;
        const char *texts[] = {change->path, floor_of(sync, change), buf_text(&change->private.bytes)};
        struct floor *floor =
            xalloc(sizeof *floor + strlen(texts[0]) + strlen(texts[1]) + strlen(texts[2]) + 3);
        char *value = stpcpy(floor->path, texts[0]) + 1, *made = stpcpy(value, texts[1]) + 1;
        stpcpy(made, texts[2]);
        floor->value = value;
        floor->made = made;
        AUTO_FREE struct floor *earlier = table_get(&sync->memory->floors, floor->path);
        table_put(&sync->memory->floors, floor->path, floor);
    }
}

static int is_ancestor(struct git_sync *sync, const char *older, const char *newer)
{
    AUTO_BUF struct buf answer = {0};
    AUTO_GIT_FILE struct git_file shallow = {0};
    int older_length = (int)git_object_name_length(older), newer_length = (int)git_object_name_length(newer);
    if (!older_length || !newer_length)
        return 0;
    AUTO_FREE char *range = xformat("%.*s..%.*s", newer_length, newer, older_length, older);
    struct git_store store = sync->store;
    int r = sync_read(sync, sync->real, "shallow", &shallow);
    store.shallow = buf_text(&shallow.bytes);
    /* With objects, so that a tag or a blob cannot pass for an ancestor. */
    if (r == 0)
        r = git_ask(&store,
                    GIT_ARGUMENTS("rev-list", "--max-count=1", "--objects", "--filter=tree:0", range, "--"),
                    NULL, &answer, &sync->error);
    return r < 0 ? r : !answer.length;
}

int sync_is_ancestor(struct git_sync *sync, const struct git_file *older, const struct git_file *newer)
{
    return is_ancestor(sync, buf_text(&older->bytes), buf_text(&newer->bytes));
}

static bool keeps_stashes(const struct git_sync *sync)
{
    const struct git_change *log = sync_find(sync, GIT_STASH_LOG);
    return log && text_after(buf_text(&log->private.bytes), floor_of(sync, log));
}

/* 1 if it does. */
static int only_adds(struct git_sync *sync, const struct git_change *change)
{
    const char *floor = floor_of(sync, change), *value = buf_text(&change->private.bytes);
    if (text_equal(change->path, GIT_STASH))
        return sync->format.reftable ? sync_reftable_keeps_stash(sync, change, floor)
                                     : !floor[0] || keeps_stashes(sync);
    if (!floor[0] || text_equal(floor, value) || !text_after(change->path, "refs/"))
        return 1;
    return text_after(change->path, "refs/tags/") ? 0 : is_ancestor(sync, floor, value);
}

/* A log that is rewritten loses commits that nothing else may name. */
static bool keeps_log(const struct git_sync *sync, const struct git_change *change)
{
    const char *name = text_after(change->path, "logs/");
    const struct git_change *ref = name ? sync_find(sync, name) : NULL;
    return (ref && ref->kind == GIT_REF && !floor_of(sync, ref)[0]) ||
           text_after(buf_text(&change->private.bytes), floor_of(sync, change));
}

static int check_adding(struct git_sync *sync, struct git_change *change)
{
    if (change->kind == GIT_LOG && !keeps_log(sync, change)) {
        change->skipped = true;
        if (text_equal(change->path, GIT_STASH_LOG))
            sync_refuse(change, "the call dropped a stash, " GIT_NEEDS_GRANT);
    }
    const char *inner = change->path + git_worktree_prefix(change->path);
    if (change->base.present &&
        (text_equal(inner, "/gitdir") || (text_equal(inner, "/HEAD") && !change->private.present)))
        sync_refuse(change, "the call removed a worktree, " GIT_NEEDS_GRANT);
    int adds = change->kind == GIT_REF && !change->optional ? only_adds(sync, change) : 1;
    change->rewrites = adds == 0;
    if (change->rewrites)
        sync_refuse(change, "the call %s %s, " GIT_NEEDS_GRANT,
                    change->private.present ? "rewound or rewrote" : "deleted", change->path);
    return adds < 0 ? adds : 0;
}

/* The commit that the site's HEAD leads to in the base or in the private folder, to be freed, or "". */
static int read_head(struct git_sync *sync, const char *site, bool after, char **commit)
{
    AUTO_FREE char *name = path_join(site, "HEAD");
    for (int steps = 0; steps < 2; steps++) {
        AUTO_GIT_FILE struct git_file file = {0};
        const struct git_change *change = sync_find(sync, name);
        int r = change  ? 0
                : steps ? sync_read_ref(sync, name, &file)
                        : sync_read(sync, sync->base, name, &file);
        const char *value = buf_text(!change ? &file.bytes
                                     : after ? &change->private.bytes
                                             : &change->base.bytes);
        const char *target = text_after(value, "ref: ");
        free(*commit);
        *commit = xstrndup(value, git_object_name_length(value));
        if (r < 0 || !target)
            return r;
        free(name);
        name = xstrndup(target, strcspn(target, "\n"));
    }
    return 0;
}

static int list_committed(struct git_sync *sync, const char *site, struct strv *paths)
{
    AUTO_FREE char *before = NULL, *after = NULL;
    AUTO_BUF struct buf answer = {0};
    int r;
    if ((r = read_head(sync, site, false, &before)) < 0 || (r = read_head(sync, site, true, &after)) < 0 ||
        text_equal(before, after))
        return r;
    r = git_ask(&sync->store,
                before[0] && after[0]
                    ? GIT_ARGUMENTS("diff-tree", "-r", "-z", "--name-only", before, after)
                    : GIT_ARGUMENTS("ls-tree", "-r", "-z", "--name-only", before[0] ? before : after),
                NULL, &answer, &sync->error);
    for (size_t at = 0; at < answer.length; at += strlen(answer.data + at) + 1)
        strv_add(paths, answer.data + at);
    return r;
}

static int check_reach(struct git_sync *sync, struct git_change *change)
{
    AUTO_STRV struct strv paths = {0};
    int r = 0;
    if (change->kind == GIT_INDEX && !sync_list_staged(sync, change, &paths))
        strv_add(&paths, ".");
    else if (!change->optional && (change->kind == GIT_REF || text_equal(path_name(change->path), "HEAD")) &&
             change->kind != GIT_LOG)
        r = list_committed(sync, change->site, &paths);
    STRV_FOREACH (path, &paths) {
        AUTO_FREE char *whole = path_clean(change->tree, path);
        if (!path_within(whole, &sync->cleanup->of[CLEANUP_WRITABLE]))
            sync_refuse(change,
                        "git would expect another version of %s, which the call could not write; -C %s makes "
                        "all of the repository writable",
                        whole, change->tree);
    }
    return r;
}

/* `rm -r .git` and `git refs migrate` take no locks, and halfway through they look like the removal of some
 * refs. So while calls run, a removal crosses only once the folder has been as it is for a while. */
static int await_quiet(struct git_sync *sync)
{
    struct git_memory *memory = sync->memory;
    bool removes = false;
    SYNC_FOREACH(change, sync)
    removes |= !change->private.present &&
               (change->kind == GIT_REF || change->kind == GIT_LOG || change->kind == GIT_INDEX) &&
               (change->kind != GIT_REF || text_after(change->path, "refs/"));
    if (!removes || sync->moment != GIT_DURING)
        return 0;
    if (sync->waiting)
        return sync_hold(sync);
    if (memory->quiet_count != sync->seen.count) {
        memory->quiet_count = sync->seen.count;
        memory->quiet_since = clock_now();
    }
    return sync->extent == GIT_THOROUGH || clock_now() > memory->quiet_since + QUIET_TIME
               ? 0
               : sync_postpone(sync);
}

int sync_check_limits(struct git_sync *sync)
{
    SYNC_FOREACH(change, sync)
    {
        int r = sync_may_rewrite(sync, change) ? 0 : check_adding(sync, change);
        if (r == 0 && change->tree && change->tree[0] &&
            !path_within(change->tree, &sync->cleanup->of[CLEANUP_WRITABLE]))
            r = check_reach(sync, change);
        /* The call may yet put it right. */
        if (r == 0 && change->refusal && sync->moment == GIT_DURING)
            r = sync_hold(sync);
        if (r < 0)
            return r;
    }
    return await_quiet(sync);
}
