/* A private folder has copies of all that git rewrites. Objects are too many to copy, and must not be open to
 * deletion, so it gets an empty store with the real one, read-only, as its alternate. Hooks, submodules and
 * the folders that stile does not know are mounted read-only.
 *
 * Nothing that a call can reach is a hard link: writing through one would change the real file. */
#include "git/private.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/nofollow.h"
#include "base/path.h"
#include "base/text.h"
#include "git/scan.h"

/* A submodule's name may hold slashes. */
#define MODULE_DEPTH_LIMIT 16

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

char *git_private_linked_tree(const struct cleanup *cleanup, const char *common, int folder,
                              const char *prefix)
{
    AUTO_FREE char *file = path_join(prefix, "gitdir"), *line = nofollow_read_line(folder, file);
    if (!line)
        return NULL;
    AUTO_FREE char *base = path_join(common, prefix), *entry = path_clean(base, line),
                   *tree = path_parent(entry);
    return text_equal(path_name(entry), ".git") && (path_within(tree, &cleanup->of[CLEANUP_WRITABLE]) ||
                                                    strv_has(&cleanup->of[CLEANUP_REPO], tree))
               ? TAKE(tree)
               : NULL;
}

static void add_modules(int folder, const char *path, int depth, struct strv *modules)
{
    AUTO_CLOSE int fd = nofollow_open_folder(folder, path);
    if (fd < 0 || depth > MODULE_DEPTH_LIMIT)
        return;
    if (depth && faccessat(fd, "HEAD", F_OK, AT_SYMLINK_NOFOLLOW) == 0) {
        strv_add(modules, path);
        return;
    }
    AUTO_DIR DIR *listed = folder_open(fd, ".");
    for (const struct dirent *entry; listed && (entry = folder_next(listed));) {
        AUTO_FREE char *inner = path_join(path, entry->d_name);
        add_modules(folder, inner, depth + 1, modules);
    }
}

void git_private_list_modules(int folder, const char *site, struct strv *modules)
{
    AUTO_FREE char *path = path_join(site, "modules");
    add_modules(folder, path, 0, modules);
}

void git_list_alternates(const char *common, struct strv *folders)
{
    AUTO_FREE char *objects = path_join(common, "objects"), *path = path_join(objects, "info/alternates");
    AUTO_BUF struct buf text = {0};
    AUTO_STRV struct strv lines = {0};
    if (nofollow_read(AT_FDCWD, path, GIT_ALTERNATES_LIMIT, &text) == 0)
        strv_split(&lines, buf_text(&text), '\n');
    STRV_FOREACH (line, &lines)
        if (line[0] && line[0] != '#')
            strv_add_owned(folders, path_clean(objects, line));
}

/* From beneath the prefix, the real folder's own relative lines would lead nowhere, so they are repeated. */
static void write_alternates(const char *common, struct buf *text)
{
    AUTO_STRV struct strv folders = {0};
    git_list_alternates(common, &folders);
    buf_format(text, GIT_REAL_PREFIX "%s/objects\n", common);
    STRV_FOREACH (folder, &folders)
        buf_format(text, "%s\n", folder);
}

/* Older versions of git make this folder, and nothing uses it. A mount would keep `tar` from setting its
 * time. */
static bool is_unused(int folder, const char *name)
{
    AUTO_DIR DIR *listed = text_equal(name, "branches") ? folder_open(folder, name) : NULL;
    return listed && !folder_next(listed);
}

static void read_site(int real, const char *site, struct git_layout *layout)
{
    static const char *const fresh[] = {"objects", "lfs", "modules", NULL};
    AUTO_DIR DIR *folder = folder_open(real, site[0] ? site : ".");
    for (const struct dirent *entry; folder && (entry = folder_next(folder));) {
        layout->has_hooks |= !site[0] && text_equal(entry->d_name, "hooks");
        if (entry->d_type != DT_DIR || git_folder_is_copied(entry->d_name) ||
            text_after(entry->d_name, GIT_DRAFT_PREFIX) || is_unused(dirfd(folder), entry->d_name))
            continue;
        layout->has_lfs |= !site[0] && text_equal(entry->d_name, "lfs");
        if (text_equal(entry->d_name, "modules"))
            git_private_list_modules(real, site, &layout->shown);
        else if (!text_matches_any(entry->d_name, fresh))
            strv_add_owned(&layout->shown, path_join(site, entry->d_name));
    }
}

int git_layout_read(const struct cleanup *cleanup, size_t unit, struct git_layout *layout)
{
    const char *common = cleanup->of[CLEANUP_SYNC].items[unit];
    struct identity identity;
    AUTO_CLOSE int real = nofollow_open_folder(AT_FDCWD, common);
    int r = real < 0 ? real : identity_read(real, "", &identity);
    if (r < 0)
        return r;
    read_site(real, "", layout);
    AUTO_DIR DIR *linked = folder_open(real, "worktrees");
    for (const struct dirent *entry; linked && (entry = folder_next(linked));) {
        AUTO_FREE char *site = path_join("worktrees", entry->d_name);
        AUTO_FREE char *own = git_private_linked_tree(cleanup, common, real, site);
        if (own && entry->d_type == DT_DIR)
            read_site(real, site, layout);
    }
    write_alternates(common, &layout->alternates);
    AUTO_FREE char *name = identity_text(&identity);
    buf_format(&layout->key, "%s %d %d %s", name, layout->has_hooks, layout->has_lfs,
               layout->alternates.data);
    STRV_FOREACH (folder, &layout->shown)
        buf_format(&layout->key, "%c%s", 0, folder);
    layout->common = xstrdup(common);
    git_lfs_hook_read(real, &layout->lfs_hook, &layout->key);
    /* A hook manager would take it for the user's own, so a call that is unlikely to need it goes without. */
    layout->shows_lfs_hook =
        layout->lfs_hook.is_missing && (layout->has_lfs || cleanup->of[CLEANUP_GIT_WRITE].count);
    return 0;
}

void git_layout_free(struct git_layout *layout)
{
    strv_free(&layout->shown);
    strv_free(&layout->lfs_hook.folders);
    free(layout->common);
    buf_free(&layout->alternates);
    buf_free(&layout->key);
}

int git_private_make(const struct workspace *workspace, const struct git_layout *layout, const char *place)
{
    const struct owner owner = {workspace->uid, workspace->gid, 0755};
    AUTO_CLOSE int folder = nofollow_open_folder(AT_FDCWD, place);
    int r = folder < 0 ? folder : nofollow_make_folder(folder, GIT_PLACE_BASE, &owner);
    if (r == 0)
        r = nofollow_make_folder(folder, GIT_PLACE_PRIVATE, &owner);
    if (r == 0 && layout->lfs_hook.is_missing)
        r = git_lfs_hook_make(layout->common, layout->has_lfs, folder, &owner);
    AUTO_CLOSE int private = r < 0 ? r : nofollow_open_folder(folder, GIT_PLACE_PRIVATE);
    r = private < 0 ? private : layout->has_hooks ? 0 : nofollow_make_folder(private, "hooks", &owner);
    STRV_FOREACH (path, &layout->shown)
        r = r < 0 ? r : nofollow_make_folder(private, path, &owner);
    return r < 0 ? r : nofollow_write(private, GIT_ALTERNATES, &layout->alternates, &owner);
}

static void show(struct view *view, const char *prefix, const char *common, const char *name)
{
    AUTO_FREE char *source = path_join(common, name), *target = xformat("%s%s", prefix, source);
    view_add(view, VIEW_READ, target, source);
}

void git_show_real_objects(const char *common, struct view *view)
{
    show(view, GIT_REAL_PREFIX, common, "objects");
}

void git_add_scratch_objects(const char *common, struct view *view)
{
    AUTO_FREE char *objects = path_join(common, "objects"), *path = path_join(objects, "info/alternates");
    AUTO_BUF struct buf alternates = {0};
    write_alternates(common, &alternates);
    view_add(view, VIEW_SCRATCH, objects, NULL);
    view_add(view, VIEW_FILE, path, alternates.data);
}

void git_private_mount(const struct git_layout *layout, const char *common, const char *place,
                       struct view *view)
{
    AUTO_FREE char *private = path_join(place, GIT_PLACE_PRIVATE), *hooks = path_join(common, "hooks");
    /* A root that is a bare repository is in the view already. */
    for (struct view_entry *entry = view->entries; entry < view->entries + view->count; entry++)
        if (entry->kind == VIEW_WRITE && !entry->source && text_equal(entry->path, common))
            entry->kind = VIEW_READ;
    view_add(view, VIEW_WRITE, common, private);
    STRV_FOREACH (folder, &layout->shown)
        if (!layout->shows_lfs_hook || !text_equal(folder, "hooks"))
            show(view, "", common, folder);
    if (layout->shows_lfs_hook)
        git_lfs_hook_mount(&layout->lfs_hook, common, place, view);
    else if (!layout->has_hooks)
        view_add(view, VIEW_PROTECT, hooks, NULL);
    git_show_real_objects(common, view);
    if (layout->has_lfs) /* LFS looks beside each alternate */
        show(view, GIT_REAL_PREFIX, common, "lfs");
}
