#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"

/* What the kernel reads of a script. */
#define FIRST_LINE_MAX 256

/* Deeper trees are removed in several passes, so that depth costs neither stack nor descriptors. */
#define REMOVE_DEPTH 32

int file_read(int dir, const char *path, size_t limit, struct buf *into)
{
    AUTO_CLOSE int fd = openat(dir, path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    return fd < 0 ? -errno : fd_read_all(fd, limit, into);
}

char *file_read_interpreter(int fd)
{
    char line[FIRST_LINE_MAX + 1] = "";
    if (read(fd, line, FIRST_LINE_MAX) <= 0 || strncmp(line, "#!", 2) != 0)
        return NULL;
    const char *name = line + 2 + strspn(line + 2, " \t");
    return name[0] == '/' ? xstrndup(name, strcspn(name, " \t\n")) : NULL;
}

int file_poke(int dir, const char *path, const char *text)
{
    AUTO_CLOSE int fd = openat(dir, path, O_WRONLY | O_CLOEXEC);
    return fd < 0 ? -errno : fd_write_all(fd, text, strlen(text));
}

int file_seed(int dir, const char *name, const char *source)
{
    if (source[0] == '/')
        return symlinkat(source, dir, name) < 0 ? -errno : 0;
    AUTO_CLOSE int fd = openat(dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    int r = fd < 0 ? -errno : fd_write_all(fd, source, strlen(source));
    if (r < 0 && fd >= 0)
        unlinkat(dir, name, 0);
    return r;
}

int file_displace(int dir, const char *name)
{
    char moved[NAME_MAX + 32];
    if (strlen(name) > NAME_MAX)
        return -ENAMETOOLONG;
    char *letter = stpcpy(stpcpy(moved, name), ".displaced-a") - 1;
    for (; *letter <= 'z'; (*letter)++)
        if (renameat2(dir, name, dir, moved, RENAME_NOREPLACE) == 0 || errno == ENOENT)
            return 0;
    struct stat status;
    if (unlinkat(dir, name, 0) == 0 || fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return 0;
    /* A folder may hold work. No other has its number. */
    for (ino_t rest = status.st_ino; rest; rest /= 26)
        *letter++ = (char)('a' + rest % 26);
    stpcpy(letter, "-");
    return renameat2(dir, name, dir, moved, RENAME_NOREPLACE) < 0 ? -errno : 0;
}

int file_finish_draft(int dir, const char *draft, const char *name, int written)
{
    int r = written == 0 && renameat(dir, draft, dir, name) < 0 ? -errno : written;
    if (r < 0)
        unlinkat(dir, draft, 0);
    return r;
}

int file_replace_via(int dir, const char *draft, const char *name, const void *bytes, size_t length,
                     mode_t mode)
{
    AUTO_CLOSE int fd = openat(dir, draft, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, mode);
    return fd < 0 ? -errno : file_finish_draft(dir, draft, name, fd_write_all(fd, bytes, length));
}

int file_replace(int dir, const char *name, const void *bytes, size_t length, mode_t mode)
{
    AUTO_FREE char *draft = xformat("%s.%d.new", name, gettid());
    return file_replace_via(dir, draft, name, bytes, length, mode);
}

int folder_make(int dir, const char *path, mode_t mode)
{
    if (mkdirat(dir, path, mode) == 0 || errno == EEXIST)
        return 0;
    const char *slash = strrchr(path, '/');
    if (errno != ENOENT || !slash || slash == path)
        return -errno;
    AUTO_FREE char *parent = xstrndup(path, (size_t)(slash - path));
    int r = folder_make(dir, parent, mode);
    if (r < 0)
        return r;
    return mkdirat(dir, path, mode) == 0 || errno == EEXIST ? 0 : -errno;
}

static DIR *adopt(int fd)
{
    DIR *folder = fd < 0 ? NULL : fdopendir(fd);
    if (!folder)
        fd_close(&fd);
    return folder;
}

DIR *folder_open(int dir, const char *path)
{
    return adopt(openat(dir, path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
}

struct dirent *folder_next(DIR *folder)
{
    struct dirent *entry;
    do
        entry = readdir(folder);
    while (entry && (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0));
    struct stat status;
    if (entry && entry->d_type == DT_UNKNOWN &&
        fstatat(dirfd(folder), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0)
        entry->d_type = IFTODT(status.st_mode);
    return entry;
}

void folder_close(DIR **folder)
{
    int saved = errno;
    if (*folder)
        closedir(*folder);
    *folder = NULL;
    errno = saved;
}

struct removal {
    int top;          /* the tree's own folder */
    unsigned hoisted; /* subtrees that were moved up into it */
};

static int remove_entry(struct removal *removal, int dir, const char *name, unsigned depth)
{
    if (unlinkat(dir, name, 0) == 0 || errno == ENOENT)
        return 0;
    if (errno != EISDIR)
        return -errno;
    if (faccessat(dir, name, R_OK | W_OK | X_OK, AT_EACCESS) < 0 &&
        fchmodat(dir, name, S_IRWXU, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? 0 : -errno;
    if (depth == REMOVE_DEPTH) {
        AUTO_FREE char *hoisted = xformat(".deep.%d.%u", gettid(), removal->hoisted++);
        return renameat(dir, name, removal->top, hoisted) < 0 ? -errno : 0;
    }
    int fd = fd_open(dir, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW, 0, depth ? RESOLVE_NO_XDEV : 0);
    AUTO_DIR DIR *folder = adopt(fd);
    if (!folder)
        return fd < 0 ? fd : -errno;
    if (depth == 0)
        removal->top = fd;
    unsigned before;
    do {
        before = removal->hoisted;
        rewinddir(folder);
        for (struct dirent *entry; (entry = folder_next(folder));) {
            int r = remove_entry(removal, fd, entry->d_name, depth + 1);
            if (r < 0)
                return r;
        }
    } while (depth == 0 && before != removal->hoisted);
    return unlinkat(dir, name, AT_REMOVEDIR) == 0 || errno == ENOENT ? 0 : -errno;
}

int tree_remove(int dir, const char *name)
{
    struct removal removal = {.top = -1};
    return remove_entry(&removal, dir, name, 0);
}

uint64_t file_add_to_stamp(uint64_t stamp, const char *path)
{
    struct stat status = {0};
    int64_t now = clock_of_files();
    stat(path, &status);
    return clock_add_to_stamp(stamp + status.st_ino,
                              status.st_ctim.tv_sec * NANOSECONDS + status.st_ctim.tv_nsec, now);
}

uint64_t file_stamp_all(const struct strv *paths)
{
    uint64_t stamp = 0;
    STRV_FOREACH (path, paths)
        stamp = file_add_to_stamp(stamp, path);
    return stamp;
}
