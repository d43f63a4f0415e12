#include <errno.h>
#include <string.h>

#include "base/alloc.h"
#include "base/path.h"
#include "base/text.h"
#include "git/adopt.h"
#include "git/index.h"
#include "git/sync_state.h"

bool sync_same_staged(const struct git_sync *sync, const struct git_file *left, const struct git_file *right)
{
    AUTO_GIT_INDEX struct git_index one = {0}, other = {0};
    const struct strv none = {0};
    return git_index_parse(&left->bytes, sync->format.hash_size, &none, &one) &&
           git_index_parse(&right->bytes, sync->format.hash_size, &none, &other) &&
           memcmp(one.digest, other.digest, sizeof one.digest) == 0;
}

/* An entry that `git add` made has the file's time. One that a checkout failed to write does not. */
static bool is_stale(const struct git_index *index, const char *name, const char *path)
{
    struct stat status;
    AUTO_FREE char *time = xformat("%u", lstat(path, &status) == 0 ? (unsigned)status.st_mtime : 1);
    return !git_values_equal(time, git_table_get(&index->times, name));
}

static void note_covered_files(struct git_sync *sync, const char *tree, const struct git_index *base,
                               const struct git_index *private)
{
    AUTO_STRV struct strv names = {0}, stale = {0}, hidden = {0};
    git_table_compare(&base->objects, &private->objects, &names);
    STRV_FOREACH (name, &names) {
        AUTO_FREE char *path = path_join(tree, name);
        if (path_within(path, &sync->quarantine->workspace->hidden))
            strv_add(&hidden, name);
        else if (is_stale(private, name, path))
            strv_add(&stale, name);
    }
    AUTO_FREE char *stale_list = quarantine_list(&stale), *hidden_list = quarantine_list(&hidden);
    if (stale.count)
        strv_format(&sync->news,
                    "git now expects another version of a protected file, which stayed as it was: %s. "
                    "`git diff` shows the difference; only a checkout outside stile can update it.",
                    stale_list);
    if (hidden.count)
        strv_format(
            &sync->news,
            "git may have staged or committed a hidden file as empty or deleted, since it looks so in "
            "the call: %s. The file itself is unchanged. Check the commit; `git update-index "
            "--skip-worktree FILE` makes git leave a tracked file alone.",
            hidden_list);
}

static void add_beneath(struct strv *into, const struct strv *paths, const char *tree)
{
    STRV_FOREACH (path, paths) {
        const char *inner = path_beneath(path, tree);
        if (inner && inner[0])
            strv_add(into, inner);
    }
}

int sync_check_index(struct git_sync *sync, struct git_change *change)
{
    AUTO_GIT_INDEX struct git_index base = {0}, private = {0};
    AUTO_STRV struct strv covered = {0};
    add_beneath(&covered, &sync->cleanup->of[CLEANUP_COVERED], change->tree);
    add_beneath(&covered, &sync->quarantine->workspace->hidden, change->tree);
    if (!git_index_parse(&change->private.bytes, sync->format.hash_size, &covered, &private))
        return sync_stop(sync, EINVAL, "%s is malformed", change->path);
    if (private.unsafe_path)
        return sync_stop(sync, EINVAL, "%s has a path outside the work tree or inside .git", change->path);
    bool known = git_index_parse(&change->base.bytes, sync->format.hash_size, &covered, &base);
    change->optional = known && memcmp(base.digest, private.digest, sizeof base.digest) == 0;
    if (text_equal(path_name(change->path), "index"))
        note_covered_files(sync, change->tree, &base, &private);
    for (size_t i = 0; i < private.gitlinks.count; i++) {
        const char *name = private.gitlinks.rows[i].name;
        AUTO_FREE char *tree = path_clean(change->tree, name);
        if (!git_table_find(&base.gitlinks, name) &&
            !git_adopt_gitlink(sync->quarantine, sync->cleanup, tree))
            return sync_stop(sync, EPERM, "the repository in %s may not be linked", tree);
    }
    return 0;
}
