/* A private folder starts with copies of all that git rewrites. Objects are too many to copy, and must not be
 * open to deletion, so the call gets an empty store with the real one, read-only, as its alternate. Hooks and
 * the folders that stile does not know are mounted read-only.
 *
 * Nothing that a call can reach is a hard link: writing through one would change the real file. */
#include "git/private.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/nofollow.h"
#include "base/path.h"
#include "base/resolve.h"
#include "base/text.h"
#include "git/lock.h"

/* Refs come before packed-refs, as in git, so that none is missed while the host packs them. */
static const char *const copied_folders[] = {
    "refs", "logs", "info", "reftable", "rebase-merge", "rebase-apply", "sequencer", NULL,
};
static const char *const fresh_folders[] = {"objects",        "lfs", "rr-cache", "worktrees",
                                            GIT_PRIVATE_BASE, NULL};

struct copy {
    const struct cleanup *cleanup;
    const char *common;
    int real, private, base;
    struct owner owner;
    struct view *view;
};

static void copy_close(struct copy *copy)
{
    fd_close(&copy->real);
    fd_close(&copy->private);
    fd_close(&copy->base);
}

const char *git_private_obstacle(const struct workspace *workspace, const char *common)
{
    static const char *const own[] = {"objects", "refs",        "logs",  "HEAD",
                                      "config",  "packed-refs", "index", "worktrees"};
    struct stat status;
    AUTO_FREE char *hooks = path_join(common, "hooks");
    STRV_FOREACH (path, &workspace->hidden)
        if (path_beneath(path, common) || path_beneath(common, path))
            return "some of it is hidden";
    /* No sync carries hooks over, or the policy file of a workspace that is a bare repository. */
    STRV_FOREACH (path, &workspace->protect)
        if ((path_beneath(path, common) && !path_beneath(path, hooks) &&
             !text_ends_with(path, "/.stile.json")) ||
            path_beneath(common, path))
            return "the policy protects it";
    STRV_FOREACH (path, &workspace->read)
        if (path_beneath(path, common) && !text_equal(path, common) && !path_beneath(path, hooks))
            return "--read makes a part of it read-only";
    if (strchr(common, '\n'))
        return "its path holds a line break";
    if (stat(common, &status) < 0 || access(common, W_OK) < 0 ||
        (geteuid() == 0 && status.st_uid != workspace->uid))
        return "it is not this user's to write";
    for (size_t i = 0; i < COUNT(own); i++) {
        AUTO_FREE char *path = path_join(common, own[i]);
        if (lstat(path, &status) == 0 ? S_ISLNK(status.st_mode) : i == 0)
            return "its objects, refs or settings are kept elsewhere";
    }
    return NULL;
}

char *git_private_place(const struct journal *journal, size_t unit)
{
    return xformat("%s/%zu", journal->folder, unit);
}

char *git_private_linked_tree(const struct cleanup *cleanup, const char *common, int folder,
                              const char *prefix)
{
    AUTO_FREE char *file = path_join(prefix, "gitdir"), *line = nofollow_read_line(folder, file);
    if (!line)
        return NULL;
    AUTO_FREE char *base = path_join(common, prefix), *entry = path_clean(base, line),
                   *tree = path_parent(entry);
    return text_equal(path_name(entry), ".git") && path_within(tree, &cleanup->of[CLEANUP_WRITABLE])
               ? TAKE(tree)
               : NULL;
}

static int open_part(const char *place, const char *name, const struct owner *owner)
{
    int r = folder_make(AT_FDCWD, place, S_IRWXU);
    AUTO_CLOSE int folder = r < 0 ? r : fd_open(AT_FDCWD, place, O_PATH | O_DIRECTORY, 0, 0);
    r = folder < 0 ? folder : nofollow_make_folder(folder, name, owner);
    return r < 0 ? r : nofollow_open_folder(folder, name);
}

/* Visits the git folder itself, then each linked worktree's. `own` is whether the call works in that tree. */
static int visit(struct copy *copy, const struct workspace *workspace, size_t unit, const char *place,
                 int (*step)(struct copy *copy, const char *prefix, bool own))
{
    copy->common = copy->cleanup->of[CLEANUP_SYNC].items[unit];
    copy->owner = (struct owner){workspace->uid, workspace->gid, 0755};
    copy->real = nofollow_open_folder(AT_FDCWD, copy->common);
    copy->private = open_part(place, "mine", &copy->owner);
    copy->base = open_part(place, "base", &copy->owner);
    if (copy->real < 0 || copy->private < 0 || copy->base < 0)
        return copy->real < 0 ? copy->real : copy->private < 0 ? copy->private : copy->base;
    int r = step(copy, "", copy->cleanup->of[CLEANUP_MAIN_TREE].items[unit][0]);
    AUTO_DIR DIR *linked = folder_open(copy->real, "worktrees");
    for (struct dirent *entry; r == 0 && linked && (entry = folder_next(linked));) {
        AUTO_FREE char *prefix = path_join("worktrees", entry->d_name);
        AUTO_FREE char *tree = git_private_linked_tree(copy->cleanup, copy->common, copy->real, prefix);
        if (entry->d_type == DT_DIR)
            r = step(copy, prefix, tree);
    }
    return r;
}

/* Shows the real folder at `path` read-only at `at`; where there is none, an empty one. */
static int show(struct copy *copy, const char *path, const char *at)
{
    struct identity identity;
    AUTO_FREE char *source = path_join(copy->common, path), *target = path_join(copy->common, at);
    int r = identity_read(copy->real, path, &identity);
    if (r < 0 || (identity.type && identity.type != S_IFDIR))
        return r;
    view_add(copy->view, identity.type ? VIEW_READ : VIEW_PROTECT, target, identity.type ? source : NULL);
    return nofollow_make_folder(copy->private, at, &copy->owner);
}

static int mount_folders(struct copy *copy, const char *prefix, bool own)
{
    AUTO_STRV struct strv names = {0};
    if (prefix[0] && !own)
        return 0;
    strv_add(&names, "modules");
    if (!prefix[0])
        strv_add(&names, "hooks");
    AUTO_DIR DIR *folder = folder_open(copy->real, prefix[0] ? prefix : ".");
    for (struct dirent *entry; folder && (entry = folder_next(folder));)
        if (entry->d_type == DT_DIR && !text_matches_any(entry->d_name, copied_folders) &&
            !text_matches_any(entry->d_name, fresh_folders))
            strv_add_once(&names, entry->d_name);
    STRV_FOREACH (name, &names) {
        AUTO_FREE char *path = path_join(prefix, name);
        int r = show(copy, path, path);
        if (r < 0)
            return r;
    }
    return 0;
}

/* A root that is a bare repository is in the view already. */
static void mount_over(struct view *view, const char *common, const char *private)
{
    for (struct view_entry *entry = view->entries; entry < view->entries + view->count; entry++)
        if (entry->kind == VIEW_WRITE && !entry->source && text_equal(entry->path, common))
            entry->kind = VIEW_READ;
    view_add(view, VIEW_WRITE, common, private);
}

int git_private_mount(const struct workspace *workspace, const struct cleanup *cleanup, size_t unit,
                      const char *place, struct view *view)
{
    AUTO(copy_close) struct copy copy = {.cleanup = cleanup, .view = view};
    AUTO_FREE char *private = path_join(place, "mine");
    AUTO_BUF struct buf alternates = {0};
    int r = visit(&copy, workspace, unit, place, mount_folders);
    mount_over(view, copy.common, private);
    /* git skips the second line, which names its own store. It is for local clones, which copy both. */
    buf_format(&alternates, "%s/" GIT_PRIVATE_BASE "/objects\n%s/objects\n", copy.common, copy.common);
    if (r == 0)
        r = show(&copy, "objects", GIT_PRIVATE_BASE "/objects");
    if (r == 0 && faccessat(copy.real, "lfs", F_OK, 0) == 0) /* LFS looks beside each alternate */
        r = show(&copy, "lfs", GIT_PRIVATE_BASE "/lfs");
    if (r == 0)
        r = nofollow_make_folder(copy.private, "objects/pack", &copy.owner);
    return r < 0 ? r : nofollow_write(copy.private, "objects/info/alternates", &alternates, &copy.owner);
}

static int copy_file(struct copy *copy, const char *path)
{
    /* git never rewrites the index in place, so a link keeps its old content. */
    bool linked = text_equal(path, "index") && linkat(copy->real, path, copy->base, path, 0) == 0;
    int r = linked ? 0 : nofollow_copy(copy->real, path, copy->base, path, &copy->owner);
    if (r == 0)
        r = nofollow_copy(copy->base, path, copy->private, path, &copy->owner);
    return r == -ENOENT ? 0 : r;
}

static int copy_link(struct copy *copy, const char *path)
{
    AUTO_FREE char *target = resolve_read_link(copy->real, path);
    if (!target)
        return 0;
    for (int i = 0; i < 2; i++) {
        AUTO_CLOSE int parent = nofollow_open_parent(i ? copy->private : copy->base, path, &copy->owner);
        if (parent < 0 || symlinkat(target, parent, path_name(path)) < 0)
            return parent < 0 ? parent : -errno;
    }
    return 0;
}

static int copy_files(struct copy *copy, const char *prefix, bool own)
{
    AUTO_LISTING struct listing listing = {0};
    int r = 0;
    for (const char *const *name = copied_folders; r == 0 && *name; name++) {
        AUTO_FREE char *path = path_join(prefix, *name);
        r = listing_add(&listing, copy->real, path, false);
    }
    AUTO_DIR DIR *folder = folder_open(copy->real, prefix[0] ? prefix : ".");
    for (struct dirent *entry; folder && (entry = folder_next(folder));)
        if (entry->d_type != DT_DIR && !text_matches_any(entry->d_name, copied_folders) &&
            (own || !text_equal(entry->d_name, "index")))
            strv_add_owned(entry->d_type == DT_REG ? &listing.files : &listing.others,
                           path_join(prefix, entry->d_name));
    STRV_FOREACH (path, &listing.folders)
        r = r < 0 ? r : nofollow_make_folder(copy->private, path, &copy->owner);
    STRV_FOREACH (path, &listing.files)
        r = r < 0 || text_ends_with(path, ".lock") ? r : copy_file(copy, path);
    STRV_FOREACH (path, &listing.others)
        r = r < 0 ? r : copy_link(copy, path);
    return r;
}

int git_private_fill(const struct workspace *workspace, const struct cleanup *cleanup, size_t unit,
                     const char *place)
{
    AUTO(copy_close) struct copy copy = {.cleanup = cleanup};
    /* Not in the middle of another call's sync. */
    AUTO_CLOSE int turn = git_lock_turn(cleanup->of[CLEANUP_SYNC].items[unit], false);
    return visit(&copy, workspace, unit, place, copy_files);
}
