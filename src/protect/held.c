/* Each edit is one file, named after the hash of its path: a line with the version, and the modes and sizes
 * of the base and the edit; the path and a NUL; the base's bytes; and the edit's. */
#include "protect/held.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <sodium.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/nofollow.h"
#include "base/path.h"
#include "base/resolve.h"
#include "base/text.h"
#include "protect/vouch.h"
#include "workspace/quarantine.h"
#include "workspace/stored.h"

#define VERSION "#stile held 1"
#define RECORD_LIMIT (2 * HELD_SIZE_LIMIT + 2 * PATH_MAX)

int held_version_read(int dir, const char *path, struct held_version *version)
{
    struct stat status;
    AUTO_CLOSE int parent = nofollow_open_parent(dir, path, NULL);
    AUTO_CLOSE int fd = parent < 0 ? parent : nofollow_open(parent, path_name(path), &status);
    if (fd == -ENOENT || fd == -ENOTDIR)
        return 0;
    AUTO_FREE char *target = fd < 0 && parent >= 0 ? resolve_read_link(parent, path_name(path)) : NULL;
    if (target) {
        version->mode = S_IFLNK;
        buf_add_text(&version->bytes, target);
        return 0;
    }
    if (fd < 0)
        return fd == -EISDIR || fd == -ENXIO ? -EINVAL : fd;
    version->mode = status.st_mode & (S_IFMT | ACCESSPERMS);
    return fd_read_all(fd, HELD_SIZE_LIMIT, &version->bytes);
}

bool held_version_equal(const struct held_version *left, const struct held_version *right)
{
    return !((left->mode ^ right->mode) & (S_IFMT | S_IXUSR)) && left->bytes.length == right->bytes.length &&
           memcmp(buf_text(&left->bytes), buf_text(&right->bytes), left->bytes.length) == 0;
}

void held_version_free(struct held_version *version)
{
    buf_free(&version->bytes);
    version->mode = 0;
}

/* Through a second name, a call could change the new content. */
static int open_in_place(int parent, const char *name, struct stat *status)
{
    if (fstatat(parent, name, status, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISREG(status->st_mode) ||
        status->st_nlink != 1)
        return -ENOENT;
    return fd_open(parent, name, O_WRONLY | O_NONBLOCK, 0, RESOLVE_NO_SYMLINKS);
}

int held_version_write(const struct workspace *workspace, int dir, const char *path,
                       const struct held_version *version)
{
    const struct owner owner = {workspace->uid, workspace->gid, 0755};
    const char *name = path_name(path);
    struct stat status = {.st_mode = version->mode & ~(mode_t)(S_IWGRP | S_IWOTH)};
    if (!version->mode)
        return nofollow_remove(dir, path);
    AUTO_CLOSE int parent = nofollow_open_parent(dir, path, &owner);
    if (parent < 0)
        return parent;
    struct stat old;
    AUTO_CLOSE int fd = S_ISREG(version->mode) ? open_in_place(parent, name, &old) : -1;
    int r = fd < 0 ? nofollow_remove(parent, name) : 0;
    if (r == 0 && S_ISLNK(version->mode))
        return symlinkat(buf_text(&version->bytes), parent, name) < 0 ||
                       (geteuid() == 0 &&
                        fchownat(parent, name, owner.uid, owner.gid, AT_SYMLINK_NOFOLLOW) < 0)
                   ? -errno
                   : 0;
    /* A file that is closed to others stays so. */
    if (fd >= 0)
        status.st_mode = (old.st_mode & DEFFILEMODE) |
                         (version->mode & S_IXUSR ? (old.st_mode & (S_IRUSR | S_IRGRP | S_IROTH)) >> 2 : 0);
    else if (r == 0)
        fd = nofollow_create(parent, name, &owner);
    if (r < 0 || fd < 0 || (r = fd_write_all(fd, version->bytes.data, version->bytes.length)) < 0)
        return r < 0 ? r : fd;
    return ftruncate(fd, (off_t)version->bytes.length) < 0 || fchmod(fd, status.st_mode & ACCESSPERMS) < 0
               ? -errno
               : 0;
}

static char *record_path(const struct workspace *workspace, const char *path)
{
    unsigned char digest[crypto_generichash_BYTES];
    char name[2 * sizeof digest + 1];
    crypto_generichash(digest, sizeof digest, (const unsigned char *)path, strlen(path), NULL, 0);
    return xformat("%s/" STORED_HELD "/%s", workspace->state,
                   sodium_bin2hex(name, sizeof name, digest, sizeof digest));
}

static size_t count_records(const char *path)
{
    size_t count = 0;
    AUTO_DIR DIR *folder = folder_open(AT_FDCWD, path);
    while (folder && folder_next(folder))
        count++;
    return count;
}

int held_put(const struct workspace *workspace, const char *path, const struct held_version *base,
             const struct held_version *edit)
{
    AUTO_FREE char *record = record_path(workspace, path), *folder = path_parent(record);
    AUTO_BUF struct buf bytes = {0};
    if (base->bytes.length > HELD_SIZE_LIMIT || edit->bytes.length > HELD_SIZE_LIMIT)
        return -EFBIG;
    if (access(record, F_OK) < 0 && count_records(folder) >= HELD_COUNT_LIMIT)
        return -EDQUOT;
    buf_format(&bytes, VERSION " %o %zu %o %zu\n%s%c", base->mode, base->bytes.length, edit->mode,
               edit->bytes.length, path, 0);
    buf_add(&bytes, buf_text(&base->bytes), base->bytes.length);
    buf_add(&bytes, buf_text(&edit->bytes), edit->bytes.length);
    int r = folder_make(AT_FDCWD, folder, S_IRWXU);
    AUTO_CLOSE int fd = r < 0 ? r : nofollow_open_folder(AT_FDCWD, folder);
    return fd < 0 ? fd : file_replace(fd, path_name(record), bytes.data, bytes.length, 0600);
}

/* Returns the path in the record, to be freed, or NULL with errno set. */
static char *read_record(int dir, const char *name, struct held_version *base, struct held_version *edit)
{
    AUTO_BUF struct buf bytes = {0};
    struct held_version *versions[] = {base, edit};
    size_t sizes[COUNT(versions)] = {0};
    int r = file_read(dir, name, RECORD_LIMIT, &bytes);
    char *at = r < 0 ? NULL : (char *)text_after(buf_text(&bytes), VERSION);
    for (size_t i = 0; at && i < COUNT(versions); i++) {
        versions[i]->mode = (mode_t)strtoul(at, &at, 8);
        sizes[i] = strtoul(at, &at, 10);
    }
    errno = r < 0 ? -r : EBADMSG;
    if (!at || !text_after(at, "\n/") || sizes[0] > HELD_SIZE_LIMIT || sizes[1] > HELD_SIZE_LIMIT ||
        strlen(bytes.data) + 1 + sizes[0] + sizes[1] != bytes.length)
        return NULL;
    buf_add(&base->bytes, bytes.data + bytes.length - sizes[0] - sizes[1], sizes[0]);
    buf_add(&edit->bytes, bytes.data + bytes.length - sizes[1], sizes[1]);
    return xstrdup(at + 1);
}

int held_get(const struct workspace *workspace, const char *path, struct held_version *base,
             struct held_version *edit)
{
    AUTO_FREE char *record = record_path(workspace, path), *found = read_record(AT_FDCWD, record, base, edit);
    return found ? 0 : -errno;
}

int held_drop(const struct workspace *workspace, const char *path)
{
    AUTO_FREE char *record = record_path(workspace, path);
    return unlink(record) < 0 ? -errno : 0;
}

void held_list(const struct workspace *workspace, struct strv *paths)
{
    AUTO_DIR DIR *folder = folder_open(workspace->state_lock, STORED_HELD);
    for (const struct dirent *entry; folder && (entry = folder_next(folder));) {
        AUTO_HELD_VERSION struct held_version base = {0}, edit = {0};
        char *path = read_record(dirfd(folder), entry->d_name, &base, &edit);
        if (path)
            strv_add_once(paths, path);
        free(path);
    }
    strv_sort(paths);
}

int64_t held_generation(const struct workspace *workspace)
{
    struct identity identity;
    return identity_read(workspace->state_lock, STORED_HELD, &identity) == 0 ? identity.changed : 0;
}

int held_offer(const struct workspace *workspace, const char *path, const struct held_version *base,
               const struct held_version *edit)
{
    AUTO_HELD_VERSION struct held_version host = {0}, later = {0};
    int r = held_version_read(AT_FDCWD, path, &host), outcome = HELD_UNCHANGED;
    if (r < 0 || !held_version_equal(&host, edit)) {
        /* Asking git takes a while, so the host's file is read again. */
        if (r < 0 || !held_version_equal(&host, base) || !vouch_is_users_own(workspace, path, edit) ||
            held_version_read(AT_FDCWD, path, &later) < 0 || !held_version_equal(&later, base))
            return (r = held_put(workspace, path, base, edit)) < 0 ? r : HELD_KEPT;
        vouch_remember(workspace, path, base);
        if ((r = held_version_write(workspace, AT_FDCWD, path, edit)) < 0)
            return r;
        outcome = HELD_APPLIED;
    }
    r = held_drop(workspace, path);
    return r < 0 && r != -ENOENT ? r : outcome;
}

void held_note(const struct strv *paths, struct strv *notes)
{
    AUTO_FREE char *list = quarantine_list(paths), *shown = text_visible(list);
    if (paths->count)
        strv_format(notes,
                    "Changes to protected files are held, and are not on the host: %s. The operator can "
                    "review and apply "
                    "them with `stile held`.",
                    shown);
}
