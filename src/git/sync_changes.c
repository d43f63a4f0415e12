/* Finds what a call changed in its private git folder, and sorts it into what may land and what may not. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"

#include "git/private.h"
#include "git/settings.h"
#include "git/sync_state.h"

/* A larger file counts as unchanged while its size and time are. */
#define COMPARED_SIZE (64 * KIB)

int sync_read(struct git_sync *sync, int folder, const char *path, struct git_file *version)
{
    int r = nofollow_read(folder, path, sync->room, &version->bytes);
    version->present = r == 0;
    if (r == 0)
        sync->room -= version->bytes.length;
    if (r == 0 || r == -ENOENT || r == -ENOTDIR || r == -EISDIR)
        return 0;
    return error_from(&sync->error, r, "", "cannot read %s", path);
}

struct git_change *sync_add(struct git_sync *sync, const char *path, enum git_kind kind)
{
    sync->changes = xresize(sync->changes, sync->count + 1, sizeof *sync->changes);
    sync->changes[sync->count] = (struct git_change){.path = xstrdup(path), .kind = kind};
    return &sync->changes[sync->count++];
}

bool git_file_equal(const struct git_file *left, const struct git_file *right)
{
    return left->present == right->present && left->bytes.length == right->bytes.length &&
           memcmp(buf_text(&left->bytes), buf_text(&right->bytes), left->bytes.length) == 0;
}

void git_file_free(struct git_file *version)
{
    buf_free(&version->bytes);
}

static bool has_file(int folder, const char *prefix, const char *name)
{
    AUTO_FREE char *path = path_join(prefix, name);
    return faccessat(folder, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

static bool has_line(int folder, const char *prefix, const char *name, const char *line)
{
    AUTO_FREE char *path = path_join(prefix, name), *wanted = xformat("%s\n", line);
    AUTO_BUF struct buf content = {0};
    return nofollow_read(folder, path, strlen(wanted), &content) == 0 &&
           text_equal(buf_text(&content), wanted);
}

/* A worktree that the call added lands if it is in the workspace and wired up exactly as git does it. */
static char *new_linked_tree(struct git_sync *sync, const char *prefix)
{
    struct identity identity;
    AUTO_FREE char *tree = git_private_linked_tree(sync->cleanup, sync->common, sync->private, prefix);
    if (!tree || has_file(sync->base, "", prefix))
        return NULL;
    AUTO_FREE char *entry = path_join(tree, ".git"),
                   *pointer = xformat("gitdir: %s/%s", sync->common, prefix);
    if (!has_line(sync->private, prefix, "commondir", "../..") ||
        !has_line(sync->private, prefix, "gitdir", entry) || !has_line(AT_FDCWD, tree, ".git", pointer) ||
        identity_read(AT_FDCWD, entry, &identity) < 0)
        return NULL;
    quarantine_mark(sync->quarantine->workspace, &identity, MARK_KEPT);
    strv_add_once(&sync->quarantine->new_trees, tree);
    return TAKE(tree);
}

/* Where in the git folder a file is. */
struct location {
    char *prefix;      /* "" or "worktrees/NAME" */
    const char *inner; /* the rest of the path */
    char *tree;        /* the work tree that it is about; NULL unless the call may change that */
};

static void location_free(struct location *location)
{
    free(location->prefix);
    free(location->tree);
}

static void locate(struct git_sync *sync, const char *path, struct location *location)
{
    const char *name = text_after(path, "worktrees/"), *slash = name ? strchr(name, '/') : NULL;
    location->prefix = xstrndup(path, slash ? (size_t)(slash - path) : 0);
    location->inner = slash ? slash + 1 : path;
    if (!slash)
        location->tree = sync->main_tree[0] ? xstrdup(sync->main_tree) : NULL;
    else if (!(location->tree =
                   git_private_linked_tree(sync->cleanup, sync->common, sync->base, location->prefix)))
        location->tree = new_linked_tree(sync, location->prefix);
}

static bool is_object(enum git_kind kind)
{
    return kind == GIT_OBJECT || kind == GIT_LFS_OBJECT || kind == GIT_DERIVED;
}

static enum git_kind kind_in_worktree(const struct git_sync *sync, const struct location *location,
                                      enum git_kind kind, bool created)
{
    bool wiring = text_equal(location->inner, "gitdir") || text_equal(location->inner, "commondir");
    if (!has_file(sync->private, location->prefix, "HEAD"))
        return created || has_file(AT_FDCWD, location->tree, ".git") ? GIT_FOREIGN
                                                                     : GIT_STATE; /* a removal */
    if (wiring)
        return created && !has_file(sync->base, "", location->prefix) ? GIT_STATE : GIT_FOREIGN;
    if (kind == GIT_REF)
        return GIT_STATE;
    return is_object(kind) || kind == GIT_CONFIG || kind == GIT_PACKED_REFS ? GIT_FOREIGN : kind;
}

static enum git_kind judge(struct git_sync *sync, const struct location *location,
                           const struct git_rule *rule, struct git_change *change)
{
    static const char *const operations[] = {"rebase-merge/*", "rebase-apply/*", "sequencer/*", NULL};
    bool linked = location->prefix[0], removed = !change->private.present;
    /* gc expires the logs of work trees that the call cannot see, and prunes those trees. */
    if (!location->tree && (linked || !rule->shared))
        return removed || rule->kind == GIT_LOG || rule->kind == GIT_INERT || rule->kind == GIT_NOTEPAD
                   ? GIT_INERT
                   : GIT_FOREIGN;
    enum git_kind kind = removed && text_matches_any(location->inner, operations) ? GIT_STATE : rule->kind;
    if (linked)
        kind = kind_in_worktree(sync, location, kind, !change->base.present);
    if (removed)
        return kind == GIT_CONFIG ? GIT_FOREIGN : kind;
    if (kind != GIT_FOREIGN && rule->cleans &&
        rule->cleans(&change->private.bytes, buf_text(&change->base.bytes)))
        strv_format(&sync->dropped, "commands in %s", change->path);
    return git_rule_accepts(rule, &change->private.bytes) ? kind : GIT_FOREIGN;
}

static int read_versions(struct git_sync *sync, struct git_change *change)
{
    struct stat base = {0}, private = {0};
    AUTO_CLOSE int fd = nofollow_open(sync->private, change->path, &private);
    if (fd == -ELOOP || fd == -EINVAL || fd == -ENXIO)
        return 0; /* now a link or the like, and reported as that */
    change->time = private.st_mtim;
    if (fd >= 0 && (size_t) private.st_size > COMPARED_SIZE &&
        fstatat(sync->base, change->path, &base, 0) == 0 && base.st_size == private.st_size &&
        base.st_mtim.tv_sec == private.st_mtim.tv_sec && base.st_mtim.tv_nsec == private.st_mtim.tv_nsec)
        return 0;
    int r = sync_read(sync, sync->base, change->path, &change->base);
    return r < 0 ? r : sync_read(sync, sync->private, change->path, &change->private);
}

static int consider(struct git_sync *sync, const char *path)
{
    enum git_kind kind = git_rule_find(path)->kind;
    if (is_object(kind) || kind == GIT_REF || kind == GIT_PACKED_REFS || kind == GIT_INERT)
        return 0;
    struct git_change *change = sync_add(sync, path, GIT_INERT);
    int r = read_versions(sync, change);
    if (r == 0 && !git_file_equal(&change->base, &change->private)) {
        AUTO(location_free) struct location location = {0};
        locate(sync, path, &location);
        const struct git_rule *rule = git_rule_find(location.inner);
        change->kind = judge(sync, &location, rule, change);
        change->tree = TAKE(location.tree);
        if (change->kind == GIT_FOREIGN && text_equal(location.inner, "HEAD") && change->tree)
            r = sync_stop(sync, EINVAL, "the call left no valid %s", path);
    }
    if (r == 0 && change->kind == GIT_INDEX)
        r = sync_check_index(sync, change);
    if (change->kind == GIT_FOREIGN)
        strv_add(&sync->dropped, path);
    if (change->kind == GIT_FOREIGN || change->kind == GIT_INERT) {
        sync->room += change->base.bytes.length + change->private.bytes.length;
        free(change->path);
        free(change->tree);
        git_file_free(&change->base);
        git_file_free(&change->private);
        sync->count--;
    }
    return r;
}

/* The alternates are stile's own. No change to them lands, but one is worth reporting. */
static bool is_own_alternates(const struct git_sync *sync, const char *path)
{
    AUTO_FREE char *lines =
        xformat("%s/" GIT_PRIVATE_BASE "/objects\n%s/objects", sync->common, sync->common);
    return text_equal(path, "objects/info/alternates") && has_line(sync->private, "", path, lines);
}

/* After `rm -rf .git`, the absence of every ref is not something to land. */
static int check_whole(struct git_sync *sync)
{
    AUTO_GIT_FILE struct git_file head = {0};
    AUTO_CLOSE int refs = nofollow_open_folder(sync->private, "refs");
    if (refs < 0 || sync_read(sync, sync->private, "HEAD", &head) < 0 ||
        !git_rule_accepts(git_rule_find("HEAD"), &head.bytes))
        return sync_stop(sync, EINVAL, "the call left no valid HEAD and refs");
    AUTO_GIT_FILE struct git_file config = {0};
    if (strv_has(&sync->private_files.others, "config") ||
        sync_read(sync, sync->private, "config", &config) < 0 || !config.present)
        return -sync->error.code;
    /* Refs in the other format would land, and the setting that makes git read them would not. */
    struct git_format format = git_settings_format(&config.bytes);
    if (format.reftable != sync->format.reftable || format.hash_size != sync->format.hash_size)
        return sync_stop(sync, EINVAL,
                         "a change of the format of refs or objects can only be made outside stile");
    return 0;
}

int sync_collect(struct git_sync *sync)
{
    AUTO_GIT_TABLE struct git_table paths = {0};
    int r = check_whole(sync);
    STRV_FOREACH (path, &sync->base_files.files)
        git_table_add(&paths, path, NULL);
    STRV_FOREACH (path, &sync->private_files.files)
        if (!is_own_alternates(sync, path))
            git_table_add(&paths, path, NULL);
    git_table_sort(&paths, false);
    STRV_FOREACH (path, &sync->private_files.others)
        if (!strv_has(&sync->base_files.others, path))
            strv_add(&sync->dropped, path);
    for (size_t i = 0; r == 0 && i < paths.count; i++)
        r = consider(sync, paths.rows[i].name);
    return r < 0 ? r : sync_collect_refs(sync);
}
