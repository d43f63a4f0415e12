#include "base/nofollow.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/path.h"
#include "base/resolve.h"

#define LINE_LIMIT (8 * KIB)

static int64_t nanoseconds(struct statx_timestamp time)
{
    return (int64_t)((uint64_t)time.tv_sec * 1000000000 + time.tv_nsec);
}

int identity_read(int dir, const char *path, struct identity *identity)
{
    struct statx status;
    *identity = (struct identity){0};
    if (statx(dir, path, AT_SYMLINK_NOFOLLOW | AT_NO_AUTOMOUNT | AT_EMPTY_PATH,
              STATX_TYPE | STATX_INO | STATX_BTIME | STATX_CTIME, &status) < 0)
        return errno == ENOENT || errno == ENOTDIR ? 0 : -errno;
    *identity = (struct identity){
        .type = status.stx_mode & S_IFMT,
        .device = makedev(status.stx_dev_major, status.stx_dev_minor),
        .inode = status.stx_ino,
        .born = status.stx_mask & STATX_BTIME ? nanoseconds(status.stx_btime) : 0,
        .changed = nanoseconds(status.stx_ctime),
    };
    return 0;
}

bool identity_changed_since(int dir, const char *path, int64_t since)
{
    struct identity identity;
    return identity_read(dir, path, &identity) == 0 && identity.changed >= since;
}

bool nofollow_has_second_name(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0 && !S_ISDIR(status.st_mode) && status.st_nlink > 1;
}

bool identity_same(const struct identity *left, const struct identity *right)
{
    return left->type == right->type && left->device == right->device && left->inode == right->inode &&
           left->born == right->born;
}

char *identity_text(const struct identity *identity)
{
    return xformat("%" PRIx64 "-%" PRIx64 "-%" PRIx64, identity->device, identity->inode,
                   (uint64_t)identity->born);
}

static int open_exactly(int dir, const char *path, int flags)
{
    return fd_open(dir, path[0] ? path : ".", flags, 0, RESOLVE_NO_SYMLINKS);
}

int nofollow_open_folder(int dir, const char *path)
{
    return open_exactly(dir, path, O_RDONLY | O_DIRECTORY);
}

int nofollow_open_entry(int dir, const char *path)
{
    return open_exactly(dir, path, O_PATH | O_NOFOLLOW);
}

static int hand_over(int fd, const struct owner *owner, mode_t mode)
{
    if (geteuid() != owner->uid && fchown(fd, owner->uid, owner->gid) < 0)
        return -errno;
    /* Some file systems have no modes to set. */
    return fchmod(fd, mode) < 0 && errno != EPERM && errno != ENOTSUP ? -errno : 0;
}

int nofollow_hand_over(int fd, const struct owner *owner)
{
    return hand_over(fd, owner, owner->mode & DEFFILEMODE);
}

static int open_or_make_folder(int dir, const char *path, const struct owner *owner)
{
    int fd = open_exactly(dir, path, O_PATH | O_DIRECTORY);
    if (fd != -ENOENT || !owner || !path[0])
        return fd;
    AUTO_CLOSE int parent = nofollow_open_parent(dir, path, owner);
    if (parent < 0)
        return parent;
    bool made = mkdirat(parent, path_name(path), S_IRWXU) == 0;
    if (!made && errno != EEXIST)
        return -errno;
    AUTO_CLOSE int folder = nofollow_open_folder(parent, path_name(path));
    int r = folder >= 0 && made ? hand_over(folder, owner, owner->mode) : 0;
    return r < 0 ? r : fd_take(&folder);
}

int nofollow_open_parent(int dir, const char *path, const struct owner *owner)
{
    size_t length = (size_t)(path_name(path) - path);
    AUTO_FREE char *parent = xstrndup(path, length > 1 ? length - 1 : length);
    return open_or_make_folder(dir, parent, owner);
}

int nofollow_make_folder(int dir, const char *path, const struct owner *owner)
{
    AUTO_CLOSE int fd = open_or_make_folder(dir, path, owner);
    return fd < 0 ? fd : 0;
}

int nofollow_open(int dir, const char *path, struct stat *status)
{
    struct stat own;
    status = status ? status : &own;
    AUTO_CLOSE int fd = open_exactly(dir, path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        return fd;
    if (fstat(fd, status) < 0)
        return -errno;
    return S_ISREG(status->st_mode) ? fd_take(&fd) : S_ISDIR(status->st_mode) ? -EISDIR : -EINVAL;
}

int nofollow_read(int dir, const char *path, size_t limit, struct buf *into)
{
    struct stat status = {0};
    AUTO_CLOSE int fd = nofollow_open(dir, path, &status);
    return fd < 0 ? fd : (size_t)status.st_size > limit ? -EFBIG : fd_read_all(fd, limit, into);
}

char *nofollow_read_line(int dir, const char *path)
{
    AUTO_BUF struct buf content = {0};
    if (nofollow_read(dir, path, LINE_LIMIT, &content) < 0)
        return NULL;
    return xstrndup(buf_text(&content), strcspn(buf_text(&content), "\r\n"));
}

int nofollow_create(int dir, const char *path, const struct owner *owner)
{
    AUTO_CLOSE int parent = nofollow_open_parent(dir, path, owner);
    if (parent < 0)
        return parent;
    AUTO_CLOSE int fd = fd_open(parent, path_name(path), O_WRONLY | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR, 0);
    int r = fd < 0 ? fd : nofollow_hand_over(fd, owner);
    return r < 0 ? r : fd_take(&fd);
}

int nofollow_write(int dir, const char *path, const struct buf *content, const struct owner *owner)
{
    AUTO_CLOSE int fd = nofollow_create(dir, path, owner);
    return fd < 0 ? fd : fd_write_all(fd, content->data, content->length);
}

int nofollow_copy_content(int from, const struct stat *status, int to)
{
    for (off_t left = status->st_size; left > 0;) {
        ssize_t done = copy_file_range(from, NULL, to, NULL, (size_t)left, 0);
        if (done < 0)
            done = sendfile(to, from, NULL, (size_t)left);
        if (done < 0 && errno != EINTR)
            return -errno;
        if (done == 0)
            break;
        left -= done > 0 ? done : 0;
    }
    /* git compares the index's own time with its entries', to find changes made within one clock tick. */
    return futimens(to, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, status->st_mtim}) < 0 ? -errno : 0;
}

int nofollow_copy(int from_dir, const char *from, int to_dir, const char *to, const struct owner *owner)
{
    struct stat status = {0};
    AUTO_CLOSE int source = nofollow_open(from_dir, from, &status);
    if (source < 0)
        return source;
    AUTO_CLOSE int copy = nofollow_create(to_dir, to, owner);
    return copy < 0 ? copy : nofollow_copy_content(source, &status, copy);
}

int nofollow_replace_by_copy(int from_dir, const char *from, int to_dir, const char *name,
                             const struct owner *owner)
{
    struct stat status = {0};
    AUTO_FREE char *draft = xformat("tmp_stile_%d", gettid());
    unlinkat(to_dir, draft, 0);
    AUTO_CLOSE int source = nofollow_open(from_dir, from, &status);
    AUTO_CLOSE int copy = source < 0 ? source : nofollow_create(to_dir, draft, owner);
    int r = copy < 0 ? copy : nofollow_copy_content(source, &status, copy);
    if (r == 0 && fsync(copy) < 0)
        r = -errno;
    return file_finish_draft(to_dir, draft, name, r);
}

int nofollow_remove(int dir, const char *path)
{
    AUTO_CLOSE int parent = nofollow_open_parent(dir, path, NULL);
    int r = parent < 0 ? parent : unlinkat(parent, path_name(path), 0) < 0 ? -errno : 0;
    return r == -ENOENT || r == -ENOTDIR ? 0 : r;
}

void nofollow_reclaim(int fd)
{
    struct stat status;
    if (fstat(fd, &status) < 0 || S_ISLNK(status.st_mode))
        return;
    mode_t needed = S_ISDIR(status.st_mode) ? S_IRWXU : S_IRUSR;
    if ((status.st_mode & needed) != needed)
        chmod(path_of_fd(fd).text, (status.st_mode & ALLPERMS) | needed);
}

int nofollow_set_mode(int fd, mode_t mode)
{
    struct stat status;
    if (fstat(fd, &status) == 0 && S_ISLNK(status.st_mode))
        return -ELOOP;
    return chmod(path_of_fd(fd).text, mode & ALLPERMS) < 0 ? -errno : 0;
}

int nofollow_open_as_owner(int dir, const char *name, mode_t mode, struct temp_mode *temp_mode)
{
    int flags = O_RDONLY | O_NONBLOCK | O_NOCTTY | (S_ISDIR(mode) ? O_DIRECTORY : 0);
    mode_t needed = S_ISDIR(mode) ? S_IRUSR | S_IXUSR : S_IRUSR;
    if ((mode & needed) == needed || geteuid() == 0)
        return open_exactly(dir, name, flags);
    struct stat status;
    AUTO_CLOSE int handle = nofollow_open_entry(dir, name);
    if (handle < 0)
        return handle;
    if (fstat(handle, &status) < 0 || status.st_mode != mode)
        return -ENOENT;
    struct fd_path path = path_of_fd(handle);
    if (nofollow_set_mode(handle, mode | needed) == 0)
        *temp_mode = (struct temp_mode){fd_take(&handle), mode};
    return fd_open(AT_FDCWD, path.text, flags, 0, 0);
}

void temp_mode_restore(struct temp_mode *temp_mode)
{
    /* The owner could change the mode a moment ago, so no failure is expected here. */
    if (temp_mode->handle >= 0 && nofollow_set_mode(temp_mode->handle, temp_mode->mode) < 0)
        errno = 0;
    fd_close(&temp_mode->handle);
}

static int list_entry(struct listing *listing, int dir, const char *name, const char *path,
                      unsigned char type, bool reclaim, unsigned depth)
{
    if (reclaim) {
        AUTO_CLOSE int handle = nofollow_open_entry(dir, name);
        nofollow_reclaim(handle);
    }
    if (type != DT_DIR || depth == NOFOLLOW_DEPTH_LIMIT) {
        strv_add(type == DT_REG ? &listing->files : &listing->others, path);
        return 0;
    }
    AUTO_CLOSE int fd = nofollow_open_folder(dir, name);
    if (fd < 0)
        return fd == -ENOENT ? 0 : fd;
    AUTO_DIR DIR *folder = fdopendir(fd);
    if (!folder)
        return -errno;
    fd_take(&fd);
    strv_add(&listing->folders, path);
    for (struct dirent *entry; (entry = folder_next(folder));) {
        AUTO_FREE char *inner = path_join(path, entry->d_name);
        int r = list_entry(listing, dirfd(folder), entry->d_name, inner, entry->d_type, reclaim, depth + 1);
        if (r < 0)
            return r;
    }
    return 0;
}

int listing_add(struct listing *listing, int dir, const char *path, bool reclaim)
{
    struct identity identity;
    int r = identity_read(dir, path, &identity);
    if (r < 0 || !identity.type)
        return r;
    return list_entry(listing, dir, path, path, IFTODT(identity.type), reclaim, 0);
}

void listing_free(struct listing *listing)
{
    strv_free(&listing->files);
    strv_free(&listing->folders);
    strv_free(&listing->others);
}

static int copy_link(int from_dir, const char *from, int to_dir, const char *to)
{
    AUTO_FREE char *target = resolve_read_link(from_dir, from);
    if (!target)
        return errno == EINVAL ? 0 : -errno;
    return symlinkat(target, to_dir, to) < 0 ? -errno : 0;
}

int nofollow_copy_tree(int from_dir, const char *from, int to_dir, const char *to, const struct owner *owner)
{
    AUTO_LISTING struct listing listing = {0};
    int r = listing_add(&listing, from_dir, from, true);
    const struct strv *kinds[] = {&listing.folders, &listing.files, &listing.others};
    for (size_t kind = 0; kind < COUNT(kinds); kind++) {
        for (size_t i = 0; r == 0 && i < kinds[kind]->count; i++) {
            const char *path = kinds[kind]->items[i];
            AUTO_FREE char *copy = xformat("%s%s", to, path + strlen(from));
            r = kinds[kind] == &listing.folders ? nofollow_make_folder(to_dir, copy, owner)
                : kinds[kind] == &listing.files ? nofollow_copy(from_dir, path, to_dir, copy, owner)
                                                : copy_link(from_dir, path, to_dir, copy);
        }
    }
    return r;
}
