#include "view/layers.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/nofollow.h"
#include "base/path.h"
#include "base/text.h"
#include "view/caches.h"
#include "view/layouts.h"
#include "workspace/stored.h"

/* What commands downloaded before the host had this cache would be covered by it. A command may have left a
 * link on the way to either folder: the layer of an earlier cache can hold this one. The folder is made even
 * if there is nothing to take: an overlay could not copy one of the host's whose owner or group is another.
 */
static void take_private_cache(const struct workspace *workspace, const struct view_entry *cache,
                               const char *upper)
{
    const char *in_home = path_beneath(cache->path, workspace->home);
    const char *in_state = path_beneath(upper, workspace->state);
    const struct owner owner = {workspace->uid, workspace->gid, 0755};
    if (!in_home)
        return;
    AUTO_FREE char *private = path_join(STORED_HOME, in_home);
    AUTO_CLOSE int from = nofollow_open_parent(workspace->state_lock, private, NULL);
    AUTO_CLOSE int to = nofollow_open_parent(workspace->state_lock, in_state, &owner);
    /* Onto a folder, so that nothing else is moved. */
    if (to >= 0 && nofollow_make_folder(to, path_name(upper), &owner) == 0 && from >= 0)
        (void)renameat(from, path_name(private), to, path_name(upper));
}

/* The first write copies a whole file into the layer, where it hides all that the host adds to its own.
 * A package that a command installed would likewise be mixed with the host's later version. */
static void renew_index(const char *patterns, const char *real, const char *upper)
{
    AUTO_STRV struct strv copies = {0};
    bool is_behind = false;
    layout_expand(upper, NULL, patterns, &copies);
    STRV_FOREACH (copy, &copies) {
        struct identity own, host;
        AUTO_FREE char *original = path_join(real, path_beneath(copy, upper));
        /* Merely importing a package changes its folder, on either side. */
        is_behind |= !strstr(original, "/__pycache__/") && identity_read(AT_FDCWD, original, &host) == 0 &&
                     host.type && host.type != S_IFDIR && identity_read(AT_FDCWD, copy, &own) == 0 &&
                     host.changed >= own.born;
    }
    for (size_t i = 0; is_behind && i < copies.count; i++) {
        AUTO_CLOSE int parent = nofollow_open_parent(AT_FDCWD, copies.items[i], NULL);
        if (parent >= 0)
            (void)!tree_remove(parent, path_name(copies.items[i]));
    }
}

static void renew_indexes(const struct workspace *workspace, const struct view_entry *cache,
                          const char *upper)
{
    for (const struct ecosystem *one = ecosystems; one->tool; one++) {
        for (const struct cache *known = one->caches; known < one->caches + COUNT(one->caches); known++) {
            AUTO_FREE char *written = known->index ? cache_locate(workspace, known) : NULL;
            if (written && fnmatch(path_name(written), path_name(cache->path), 0) == 0)
                renew_index(known->index, cache->source, upper);
        }
    }
}

/* A folder that a command removed, as in cleaning a cache, would also hide the one that the host makes in its
 * place later. The overlay marks it by a device, or by an attribute if the command has made it again. The
 * devices are links to one file, so their change time says nothing. */
static void uncover_remade(const char *real, const char *upper)
{
    AUTO_CLOSE int top = nofollow_open_folder(AT_FDCWD, upper);
    AUTO_DIR DIR *changes = top < 0 ? NULL : folder_open(top, ".");
    for (const struct dirent *entry; changes && (entry = folder_next(changes));) {
        struct identity own, host;
        AUTO_FREE char *original = path_join(real, entry->d_name);
        bool is_folder = entry->d_type == DT_DIR;
        if ((!is_folder && entry->d_type != DT_CHR) || identity_read(AT_FDCWD, original, &host) < 0 ||
            host.type != S_IFDIR || identity_read(top, entry->d_name, &own) < 0 || host.changed < own.born)
            continue;
        AUTO_CLOSE int folder = is_folder ? nofollow_open_folder(top, entry->d_name) : -1;
        (void)(is_folder ? fremovexattr(folder, "user.overlay.opaque") : unlinkat(top, entry->d_name, 0));
    }
}

char *cache_layers_locate(const struct layers *layers, const char *source)
{
    return layers->folder ? xformat("%s/upper%s", layers->folder, source) : NULL;
}

static void prepare(const struct workspace *workspace, const struct view_entry *cache, bool is_first,
                    struct layers *layers)
{
    AUTO_FREE char *upper = cache_layers_locate(layers, cache->source);
    if (path_beneath(cache->source, workspace->home))
        strv_add_once(&layers->lowers, workspace->home);
    strv_add_once(&layers->lowers, cache->source);
    AUTO_DIR DIR *changes = folder_open(AT_FDCWD, upper);
    if (!changes && is_first && errno == ENOENT) {
        take_private_cache(workspace, cache, upper);
        changes = folder_open(AT_FDCWD, upper);
    }
    bool is_blank = changes ? !folder_next(changes) : errno == ENOENT;
    layers->are_blank &= is_blank;
    if (is_blank)
        return;
    renew_indexes(workspace, cache, upper);
    uncover_remade(cache->source, upper);
}

/* An overlay would first remove the folders that the last one worked in, which can wait for the disk. */
static void set_work_aside(struct cache_layers *opened)
{
    AUTO_DIR DIR *work = folder_open(opened->lock, "work");
    for (struct dirent *entry; work && (entry = folder_next(work));) {
        AUTO_FREE char *used = xformat("work/%s/work", entry->d_name);
        char *spent = xformat("work/%s/spent", entry->d_name);
        (void)renameat(opened->lock, used, opened->lock, spent);
        strv_add_owned(&opened->spent, spent);
    }
}

/* Elsewhere an overlay may be refused, and a call that may write then has no cache of the host's. */
static bool is_sure_to_take_changes(int folder)
{
    static const unsigned long kinds[] = {EXT4_SUPER_MAGIC, XFS_SUPER_MAGIC, BTRFS_SUPER_MAGIC,
                                          F2FS_SUPER_MAGIC, TMPFS_MAGIC};
    struct statfs about = {0};
    bool is_known = false;
    fstatfs(folder, &about);
    for (size_t i = 0; i < COUNT(kinds); i++)
        is_known |= (unsigned long)about.f_type == kinds[i];
    return is_known;
}

static int lock_folder(const char *path)
{
    int r = access(path, F_OK) == 0 ? 0 : folder_make(AT_FDCWD, path, 0700);
    AUTO_CLOSE int fd = r < 0 ? r : fd_open(AT_FDCWD, path, O_RDONLY | O_DIRECTORY, 0, 0);
    return fd < 0 ? fd : flock(fd, LOCK_EX | LOCK_NB) < 0 ? -errno : fd_take(&fd);
}

int cache_layers_open(const struct workspace *workspace, const struct view *view, struct cache_layers *opened,
                      struct error *error)
{
    unsigned tried = 0;
    for (const struct view_entry *entry = view->entries; entry < view->entries + view->count; entry++) {
        if (entry->kind != VIEW_CACHE)
            continue;
        while (!opened->layers.folder) {
            AUTO_FREE char *folder = xformat("%s/" STORED_LAYERS "/%u", workspace->state, tried++);
            if ((opened->lock = lock_folder(folder)) >= 0)
                opened->layers =
                    (struct layers){TAKE(folder), .are_blank = is_sure_to_take_changes(opened->lock)};
            else if (opened->lock != -EWOULDBLOCK) {
                (void)error_from(error, opened->lock, "show your caches", "cannot use %s", folder);
                return error_remedy(error, "Make room there, or pass --no-host-caches");
            }
        }
        prepare(workspace, entry, tried == 1, &opened->layers);
    }
    if (opened->layers.folder)
        set_work_aside(opened);
    return 0;
}

void cache_layers_tidy(struct cache_layers *opened)
{
    if (!atomic_exchange(&opened->is_tidy, true))
        STRV_FOREACH (path, &opened->spent)
            (void)!tree_remove(opened->lock, path);
}

void cache_layers_close(struct cache_layers *opened)
{
    cache_layers_tidy(opened);
    strv_free(&opened->spent);
    if (opened->layers.folder)
        fd_close(&opened->lock);
    free(TAKE(opened->layers.folder));
    strv_free(&opened->layers.lowers);
}
