/* A file whose inode, size, mtime and ctime are as they were is not read again, with two exceptions. Clocks
 * tick coarsely, so a file that was read just after a write may be written again and keep its times: it is
 * racy. And a write through a mapping need not move the times at all: a file that is open for writing is
 * busy. */
#include "history/scan.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <signal.h>
#include <string.h>
#include <sys/statfs.h>
#include <sys/xattr.h>
#include <time.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/handle.h"
#include "base/path.h"
#include "base/text.h"
#include "history/leftout.h"
#include "history/objects.h"

/* Each level holds a descriptor. */
#define DEPTH_MAX 200
/* How often a path is looked at that goes, or changes its type, between the look and the reading. */
#define LOOKS_MAX 4
#define FINE_TICK (NANOSECONDS / 50)
#define COARSE_TICK (2 * NANOSECONDS)

/* A folder that is being looked into. */
struct scanned_folder {
    int fd;
    dev_t device; /* 0 if unknown */
    unsigned depth;
    bool left_out;
};

static void examine(struct scan *scan, const struct scanned_folder *place, const char *path, unsigned flags);

static bool is_gone(int negative)
{
    return negative == -ENOENT || negative == -ENOTDIR || negative == -ELOOP;
}

static void fail(struct scan *scan, int negative, const char *verb, const char *path)
{
    if (!scan->failure.code)
        (void)error_from(&scan->failure, negative, "make a checkpoint", "cannot %s %s", verb, path);
}

static bool is_racy(const struct version *version)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    int64_t tick = version->touched % NANOSECONDS ? FINE_TICK : COARSE_TICK;
    return version->touched > now.tv_sec * NANOSECONDS + now.tv_nsec - tick;
}

/* A read lease is refused while anyone has the file open for writing. Should someone open it in the moment
 * that the lease is held, the kernel sends a signal: SIGURG is ignored by default. */
static bool is_busy(int fd)
{
    if (fcntl(fd, F_SETSIG, SIGURG) < 0)
        return false;
    if (fcntl(fd, F_SETLEASE, F_RDLCK) < 0)
        return errno == EAGAIN;
    fcntl(fd, F_SETLEASE, F_UNLCK);
    return false;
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
    struct temp_mode temp_mode = {-1};
    struct stat status;
    AUTO_CLOSE int fd = handle_read(dir, name, version->mode, &temp_mode);
    bool lent = temp_mode.handle >= 0;
    temp_mode_restore(&temp_mode);
    if (fd < 0)
        return fd;
    if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
        return -ENOENT;
    uint32_t left_out = version->flags & VERSION_LEFT_OUT;
    *version = version_from(&status);
    /* A loan moves ctime itself, so such a file would stay racy for ever. */
    version->flags |= left_out | (!lent && is_racy(version) ? VERSION_RACY : 0) |
                      (!scan->remote && is_busy(fd) ? VERSION_BUSY : 0);
    struct version stored = *version;
    int r = object_put_file(scan->store, fd, &stored);
    if (r == 0)
        *version = stored;
    return r;
}

static bool is_wanted(const struct scan *scan, const char *path, const struct version *version)
{
    const struct index *index = scan->index;
    if (scan->keep == KEEP_ANYTHING)
        return true;
    if (version->size > KEPT_FILE_MAX)
        return false;
    return (scan->keep == KEEP_WORK && !(version->flags & VERSION_LEFT_OUT)) ||
           (index->marks && index->marks(index->context, path));
}

/* False if the path no longer held what `version` describes. */
static bool examine_content(struct scan *scan, int dir, const char *path, struct version *version,
                            unsigned flags)
{
    struct version known = index_version(scan->index, path);
    bool unchanged = (known.flags & VERSION_KEPT) && version_same_file(&known, version) &&
                     known.touched == version->touched;
    /* Rereading a file that needs a loan would make the event that asks for the next rereading. */
    bool doubtful =
        (known.flags & (VERSION_RACY | VERSION_BUSY)) || ((flags & SCAN_REREAD) && (version->mode & S_IRUSR));
    if ((version->flags & VERSION_LINKED) &&
        !((known.flags & VERSION_LINKED) && known.inode == version->inode))
        scan->new_link = true;
    if (unchanged && !doubtful) {
        version_take_content(version, &known);
        return true;
    }
    if (!unchanged && !is_wanted(scan, path, version))
        return true;
    int r = capture(scan, dir, path_name(path), version);
    if (r == -EDQUOT)
        scan->unstored += store_footprint(version->size);
    /* What the caller may not read is left out, like a huge file. */
    if (r < 0 && !is_gone(r) && r != -EACCES && r != -EPERM)
        fail(scan, r, "keep a copy of", path);
    return !is_gone(r);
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
static bool list_folder(struct scan *scan, const struct scanned_folder *place, DIR *folder, struct node *node)
{
    uint64_t visit = ++scan->index->visits;
    bool whole = true;
    AUTO_BUF struct buf path = {0};
    buf_format(&path, "%s/", node->path);
    size_t prefix = path.length;
    for (const struct dirent *entry; errno = 0, entry = folder_next(folder);) {
        buf_truncate(&path, prefix);
        buf_add_text(&path, entry->d_name);
        whole &= path.length < PATH_MAX;
        if (path.length < PATH_MAX)
            examine(scan, place, path.data, SCAN_TREE);
        struct node *child = index_find(scan->index, path.data);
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
    int fd =
        above->depth < DEPTH_MAX ? handle_read(above->fd, name, version->mode, &temp_mode) : -ENAMETOOLONG;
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
        watcher_add(scan->watcher, fd, path);
    if (scan->overlay && is_opaque(fd))
        version->flags |= VERSION_OPAQUE;
    struct scanned_folder place = {fd, device, above->depth + 1, version->flags & VERSION_LEFT_OUT};
    if (!list_folder(scan, &place, folder, index_set(scan->index, path, version, scan->own))) {
        version->flags |= VERSION_BLIND;
        index_set(scan->index, path, version, scan->own);
    }
    return true;
}

static bool examine_folder(struct scan *scan, const struct scanned_folder *place, const char *path,
                           const struct stat *status, unsigned flags)
{
    struct version version = version_from(status), known = index_version(scan->index, path);
    bool listed = version_is_folder(&known) && !(known.flags & VERSION_UNLISTED);
    if (listed && !(flags & SCAN_TREE)) {
        version.flags = known.flags;
        index_set(scan->index, path, &version, scan->own);
        return true;
    }
    if (!(flags & SCAN_ROOT) && (place->left_out || folder_is_left_out(place->fd, path_name(path))))
        version.flags |= VERSION_LEFT_OUT;
    return examine_tree(scan, place, path, &version, status->st_dev);
}

/* False if the path changed under the look. */
static bool look(struct scan *scan, const struct scanned_folder *place, const char *path, unsigned flags)
{
    const char *name = path_name(path);
    struct stat status;
    struct version version = {0};
    bool steady = true;
    if (fstatat(place->fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0) {
        /* EACCES: someone else's folder that can be listed but not searched, by commands either. */
        if (errno != ENOENT && errno != EACCES)
            fail(scan, -errno, "examine", path);
        if (errno != ENOENT)
            return true;
    } else if (text_equal(name, ".git") && !(flags & SCAN_ROOT)) {
        version = (struct version){.mode = status.st_mode & S_IFMT, .flags = VERSION_REPOSITORY};
    } else if (S_ISDIR(status.st_mode)) {
        return examine_folder(scan, place, path, &status, flags);
    } else {
        version = version_from(&status);
        version.flags |= place->left_out ? VERSION_LEFT_OUT : 0;
        if (version_has_content(&version))
            steady = examine_content(scan, place->fd, path, &version, flags);
    }
    index_set(scan->index, path, &version, scan->own);
    return steady;
}

static void examine(struct scan *scan, const struct scanned_folder *place, const char *path, unsigned flags)
{
    if (scan->skipped && path_within(path, scan->skipped))
        return;
    for (int looks = 0; looks < LOOKS_MAX; looks++)
        if (look(scan, place, path, flags))
            return;
}

bool scan_path(struct scan *scan, const char *path, unsigned flags)
{
    AUTO_FREE char *parent = path_parent(path);
    struct version above = index_version(scan->index, parent);
    struct scanned_folder place = {.left_out = above.flags & VERSION_LEFT_OUT};
    if (strlen(path) >= PATH_MAX)
        return false;
    /* An event from a folder that has gone since. */
    if (!(flags & SCAN_ROOT) && !version_is_folder(&above))
        return true;
    AUTO_CLOSE int fd = place.fd = handle_parent(path);
    if (fd < 0 && is_gone(fd))
        index_set(scan->index, path, &(struct version){0}, scan->own);
    if (fd < 0)
        return is_gone(fd);
    if (!(flags & SCAN_ROOT) && !(above.mode & S_IXUSR) && geteuid() != 0)
        return false;
    for (const struct node *node = index_find(scan->index, parent); node; node = node->parent)
        place.depth++;
    examine(scan, &place, path, flags);
    return true;
}

int scan_capture(struct store *store, const char *path, struct version *version)
{
    struct scan scan = {.store = store};
    AUTO_CLOSE int dir = handle_parent(path);
    return dir < 0 ? dir : capture(&scan, dir, path_name(path), version);
}
