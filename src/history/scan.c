/* A file whose inode, size, mtime and ctime are as they were is not read again, with two exceptions. Clocks
 * tick coarsely, so a file that was read just after a write may be written again and keep its times: it is
 * racy. And a write through a mapping need not move the times at all: a file that is open for writing is
 * busy. */
#include "history/scan.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/statfs.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/kernel.h"
#include "base/nofollow.h"
#include "base/path.h"
#include "base/text.h"
#include "history/capture.h"
#include "history/objects.h"

/* Each level holds a descriptor. */
#define DEPTH_MAX 200
/* How often a path is looked at that goes, or changes its type, between the look and the reading. */
#define LOOKS_MAX 4
/* A scan looks for its cancellation after this many bytes. Each path counts as a block. */
#define CANCEL_EVERY (2 * MIB)
/* How many pending files are read ahead together. */
#define BATCH 512

/* A folder that is being looked into. */
struct scanned_folder {
    int fd;
    dev_t device; /* 0 if unknown */
    unsigned depth;
    bool left_out;
    bool opened_up; /* it or a folder above it can be entered only while it is being listed */
};

static void examine(struct scan *scan, const struct scanned_folder *within, const char *path, unsigned flags);

static bool is_gone(int negative)
{
    return negative == -ENOENT || negative == -ENOTDIR || negative == -ELOOP;
}

static void fail(struct scan *scan, int negative, const char *verb, const char *path)
{
    if (!scan->failure.code)
        (void)error_from(&scan->failure, negative, "make a checkpoint", "cannot %s %s", verb, path);
}

static bool is_cancelled(struct scan *scan, uint64_t bytes)
{
    scan->work += bytes + PACK_BLOCK;
    if (scan->work >= CANCEL_EVERY && scan->cancel_fd) {
        scan->cancelled |= wait_is_cancelled(*scan->cancel_fd);
        scan->work = 0;
    }
    return scan->cancelled;
}

static int capture_link(struct store *store, int dir, const char *name, struct version *version)
{
    char target[PATH_MAX];
    ssize_t length = readlinkat(dir, name, target, sizeof target);
    if (length < 0)
        return errno == EINVAL ? -ENOENT : -errno;
    return object_put_bytes(store, target, (size_t)length, version);
}

static int capture(struct scan *scan, int dir, const char *name, struct version *version)
{
    if (S_ISLNK(version->mode))
        return capture_link(scan->store, dir, name, version);
    AUTO_CLOSE int fd = capture_open(dir, name, scan->remote, version);
    if (fd < 0)
        return fd;
    struct version stored = *version;
    int r = object_put_file(scan->store, fd, &stored);
    if (r == 0)
        *version = stored;
    /* A file that shrank under the copy is looked at again. */
    return r == -EAGAIN ? -ENOENT : r;
}

static bool is_wanted(const struct scan *scan, const char *path, const struct version *version)
{
    const struct index *index = scan->index;
    if (scan->keep == KEEP_ANYTHING)
        return true;
    if (version->size > KEPT_FILE_MAX)
        return false;
    return (scan->keep == KEEP_WORK && !(version->flags & VERSION_LEFT_OUT) &&
            !(scan->omissions && omissions_cover(scan->omissions, path))) ||
           (index->marks && index->marks(index->context, path));
}

/* `r` is the result of the copying. False if the path no longer held what `version` describes. */
static bool note_copy(struct scan *scan, const char *path, const struct version *version, int r)
{
    if (r == -EDQUOT)
        scan->unstored += object_cost(version->size);
    /* What the caller may not read is left out, like a huge file. */
    if (r < 0 && !is_gone(r) && r != -EACCES && r != -EPERM)
        fail(scan, r, "keep a copy of", path);
    /* A file that went while it was only being read again keeps its copy, for the call that replaced it. */
    struct version known = index_version(scan->index, path);
    if (!is_gone(r) || !(known.flags & VERSION_KEPT) || !version_same_file(&known, version))
        index_set(scan->index, path, version, scan->own);
    return !is_gone(r);
}

static bool examine_content(struct scan *scan, const struct scanned_folder *within, const char *path,
                            struct version *version, unsigned flags)
{
    struct version known = index_version(scan->index, path);
    bool unchanged = (known.flags & VERSION_KEPT) && version_same_file(&known, version) &&
                     known.touched == version->touched;
    /* Rereading a file that needs a temporary mode would make the event that asks for the next rereading. */
    bool doubtful =
        (known.flags & (VERSION_RACY | VERSION_BUSY)) || ((flags & SCAN_REREAD) && (version->mode & S_IRUSR));
    if ((version->flags & VERSION_LINKED) &&
        !((known.flags & VERSION_LINKED) && known.inode == version->inode))
        scan->new_link = true;
    if (unchanged && !doubtful)
        version_take_content(version, &known);
    if (unchanged ? !doubtful : !is_wanted(scan, path, version)) {
        index_set(scan->index, path, version, scan->own);
        return true;
    }
    if (!scan->defers || within->opened_up)
        return note_copy(scan, path, version, capture(scan, within->fd, path_name(path), version));
    pending_put(&scan->pending, path, version, unchanged);
    return true;
}

static void check_file_system(struct scan *scan, int fd)
{
    static const unsigned remote[] = {NFS_SUPER_MAGIC, FUSE_SUPER_MAGIC, CIFS_SUPER_MAGIC, SMB2_SUPER_MAGIC,
                                      V9FS_MAGIC,      CEPH_SUPER_MAGIC, AFS_FS_MAGIC};
    struct statfs status;
    if (fstatfs(fd, &status) < 0)
        return;
    for (size_t i = 0; i < COUNT(remote); i++)
        scan->remote |= (unsigned)status.f_type == remote[i];
    if (scan->remote && scan->watcher)
        watcher_fail(scan->watcher, "it is on a network or FUSE file system, where inotify misses changes");
}

/* Returns whether every entry could be looked at. */
static bool list_folder(struct scan *scan, const struct scanned_folder *within, DIR *folder,
                        struct node *node)
{
    uint64_t visit = ++scan->index->visits;
    bool whole = true;
    AUTO_BUF struct buf path = {0};
    buf_format(&path, "%s/", node->path);
    size_t prefix = path.length;
    for (const struct dirent *entry; errno = 0, !scan->cancelled && (entry = folder_next(folder));) {
        buf_truncate(&path, prefix);
        buf_add_text(&path, entry->d_name);
        whole &= path.length < PATH_MAX;
        if (path.length < PATH_MAX)
            examine(scan, within, path.data, SCAN_TREE);
        struct node *child = node->child ? index_find(scan->index, path.data) : NULL;
        if (child)
            child->visit = visit;
    }
    if (errno && errno != ENOENT) {
        fail(scan, -errno, "list", node->path);
        return false;
    }
    for (struct node *child = node->child, *next; child; child = next) {
        next = child->next;
        if (child->visit != visit)
            index_set(scan->index, child->path, &(struct version){0}, scan->own);
    }
    return whole;
}

static bool is_opaque(int fd)
{
    char value;
    return fgetxattr(fd, "user.overlay.opaque", &value, 1) == 1 && value == 'y';
}

/* False if the folder had gone. */
static bool examine_tree(struct scan *scan, const struct scanned_folder *above, const char *path,
                         struct version *version, dev_t device)
{
    const char *name = path_name(path);
    AUTO_TEMP_MODE struct temp_mode temp_mode = {-1};
    int fd = above->depth < DEPTH_MAX ? nofollow_open_as_owner(above->fd, name, version->mode, &temp_mode)
                                      : -ENAMETOOLONG;
    AUTO_DIR DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    if (!folder) {
        bool gone = is_gone(fd);
        if (fd != -EACCES && fd != -EPERM && fd != -ENAMETOOLONG && !gone)
            fail(scan, fd < 0 ? fd : -errno, "list", path);
        fd_close(&fd);
        version->flags |=
            VERSION_UNLISTED | (faccessat(above->fd, name, X_OK, AT_EACCESS) == 0 ? VERSION_BLIND : 0);
        index_set(scan->index, path, version, scan->own);
        return !gone;
    }
    if (device != above->device)
        check_file_system(scan, fd);
    if (scan->watcher)
        watcher_add(scan->watcher, fd, path, device != above->device);
    if (scan->overlay && is_opaque(fd))
        version->flags |= VERSION_OPAQUE;
    struct scanned_folder within = {fd, device, above->depth + 1, version->flags & VERSION_LEFT_OUT,
                                    above->opened_up || temp_mode.handle >= 0};
    if (!list_folder(scan, &within, folder, index_set(scan->index, path, version, scan->own))) {
        version->flags |= VERSION_BLIND;
        index_set(scan->index, path, version, scan->own);
    }
    return true;
}

static bool examine_folder(struct scan *scan, const struct scanned_folder *within, const char *path,
                           const struct stat *status, unsigned flags)
{
    struct version version = version_from(status), known = index_version(scan->index, path);
    bool listed = version_is_folder(&known) && !(known.flags & VERSION_UNLISTED);
    if (listed && !(flags & SCAN_TREE)) {
        version.flags = known.flags;
        index_set(scan->index, path, &version, scan->own);
        return true;
    }
    if (version_is_folder(&known) && !scan->clears_oversized)
        version.flags |= known.flags & VERSION_OVERSIZED;
    if (!(flags & SCAN_ROOT) && (within->left_out || folder_is_left_out(within->fd, path_name(path))))
        version.flags |= VERSION_LEFT_OUT;
    return examine_tree(scan, within, path, &version, status->st_dev);
}

/* False if the path changed under the look. */
static bool look(struct scan *scan, const struct scanned_folder *within, const char *path, unsigned flags)
{
    const char *name = path_name(path);
    struct stat status;
    struct version version = {0};
    if (fstatat(within->fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0) {
        /* EACCES: someone else's folder that can be listed but not searched, by commands either. */
        if (errno != ENOENT && errno != EACCES)
            fail(scan, -errno, "examine", path);
        if (errno != ENOENT)
            return true;
    } else if (text_equal(name, ".git") && !(flags & SCAN_ROOT)) {
        version = (struct version){.mode = status.st_mode & S_IFMT, .flags = VERSION_REPOSITORY};
    } else if (S_ISDIR(status.st_mode)) {
        return examine_folder(scan, within, path, &status, flags);
    } else {
        version = version_from(&status);
        version.flags |= within->left_out ? VERSION_LEFT_OUT : 0;
        if (version_has_content(&version))
            return examine_content(scan, within, path, &version, flags);
    }
    index_set(scan->index, path, &version, scan->own);
    return true;
}

static void examine(struct scan *scan, const struct scanned_folder *within, const char *path, unsigned flags)
{
    if (is_cancelled(scan, 0) || (scan->skipped && path_within(path, scan->skipped)))
        return;
    for (int looks = 0; looks < LOOKS_MAX; looks++)
        if (look(scan, within, path, flags))
            return;
}

bool scan_path(struct scan *scan, const char *path, unsigned flags)
{
    AUTO_FREE char *parent = path_parent(path);
    struct version above = index_version(scan->index, parent);
    struct scanned_folder within = {.left_out = above.flags & VERSION_LEFT_OUT};
    if (strlen(path) >= PATH_MAX)
        return false;
    /* An event from a folder that has gone since. */
    if (!(flags & SCAN_ROOT) && !version_is_folder(&above))
        return true;
    AUTO_CLOSE int fd = within.fd = nofollow_open_parent(AT_FDCWD, path, NULL);
    if (fd < 0 && is_gone(fd))
        index_set(scan->index, path, &(struct version){0}, scan->own);
    if (fd < 0)
        return is_gone(fd);
    if (!(flags & SCAN_ROOT) && !(above.mode & S_IXUSR) && geteuid() != 0)
        return false;
    for (const struct node *node = index_find(scan->index, parent); node; node = node->parent)
        within.depth++;
    examine(scan, &within, path, flags);
    return true;
}

static void add_file_key(struct table *keys, const struct version *version)
{
    AUTO_FREE char *key = version_file_key(version);
    if (!table_get(keys, key)) {
        table_put(keys, key, key);
        key = NULL;
    }
}

uint64_t scan_pending_bytes(const struct scan *scan)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < scan->pending.count; i++) {
        const struct pending_file *file = scan->pending.items[i];
        if (!file->dropped)
            bytes += SCAN_ENTRY_COST + (file->stored ? 0 : object_cost(file->version.size));
    }
    return bytes;
}

/* A file that a call only moved has a copy that the call's record keeps. */
static void find_moved(struct scan *scan)
{
    AUTO(table_free_values) struct table copied = {0};
    for (const struct open_call *call = scan->index->calls; call; call = call->next) {
        size_t position = 0;
        for (const struct change *change; (change = table_next(&call->seen.table, &position));)
            if (change->before.flags & VERSION_KEPT)
                add_file_key(&copied, &change->before);
    }
    for (size_t i = 0; i < scan->pending.count && copied.count; i++) {
        AUTO_FREE char *key = version_file_key(&scan->pending.items[i]->version);
        scan->pending.items[i]->stored |= table_get(&copied, key) != NULL;
    }
}

/* False if a later look found the file's folder gone. */
static bool has_folder(const struct scan *scan, const char *path)
{
    AUTO_FREE char *parent = path_parent(path);
    struct version folder = index_version(scan->index, parent);
    return version_is_folder(&folder);
}

void scan_note_pending(struct scan *scan)
{
    for (size_t i = 0; i < scan->pending.count; i++) {
        const struct pending_file *file = scan->pending.items[i];
        if (!file->stored && has_folder(scan, file->path))
            index_set(scan->index, file->path, &file->version, scan->own);
    }
    find_moved(scan);
}

void scan_filter_pending(struct scan *scan)
{
    for (size_t i = 0; i < scan->pending.count; i++) {
        struct pending_file *file = scan->pending.items[i];
        bool has_copy = index_version(scan->index, file->path).flags & VERSION_KEPT;
        file->dropped |= !has_copy && !is_wanted(scan, file->path, &file->version);
    }
}

static void copy_pending_file(struct scan *scan, struct pending_file *file, struct parent_cache *parent)
{
    AUTO_FREE char *content = TAKE(file->content);
    if (file->dropped || is_cancelled(scan, file->version.size) || !has_folder(scan, file->path))
        return;
    int r = content ? object_put_hashed(scan->store, content, &file->version)
                    : parent_cache_get(parent, file->path);
    if (!content && r >= 0)
        r = capture(scan, r, path_name(file->path), &file->version);
    if (!note_copy(scan, file->path, &file->version, r) &&
        !scan_path(scan, file->path, SCAN_REREAD | SCAN_TREE))
        fail(scan, -EACCES, "reach", file->path);
}

/* Each batch is read while the one before it is stored. */
void scan_copy_pending(struct scan *scan)
{
    AUTO(parent_cache_free) struct parent_cache parent = {0};
    struct pending *pending = &scan->pending;
    size_t stored = 0, read = 0;
    scan->defers = false;
    while (stored < pending->count && !scan->cancelled) {
        struct read_ahead ahead;
        size_t count = pending->count - read < BATCH ? pending->count - read : BATCH;
        read_ahead_start(&ahead, pending->items + read, count, scan->remote);
        for (; stored < read; stored++)
            copy_pending_file(scan, pending->items[stored], &parent);
        read_ahead_finish(&ahead);
        read += count;
    }
    pending_free(pending);
}

void scan_finish(struct scan *scan)
{
    int r = packs_commit(scan->store);
    if (r < 0)
        fail(scan, r, "write copies to", scan->store->path);
}

int scan_capture(struct store *store, const char *path, struct version *version)
{
    struct scan scan = {.store = store};
    AUTO_CLOSE int dir = nofollow_open_parent(AT_FDCWD, path, NULL);
    return dir < 0 ? dir : capture(&scan, dir, path_name(path), version);
}
