#include "git/lock.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "git/scan.h"

#define TURN_PATIENCE (10 * SECOND)
#define LOCK_PATIENCE (2 * SECOND)
#define RETRY_PAUSE (2 * MILLISECOND)
#define LEDGER_LIMIT (256 * MIB)

int git_lock_turn(const char *common, bool exclusive)
{
    AUTO_CLOSE int fd = nofollow_open_folder(AT_FDCWD, common);
    return fd >= 0 && fd_lock(fd, exclusive ? LOCK_EX : LOCK_SH, TURN_PATIENCE) == 0 ? fd_take(&fd) : -1;
}

/* git makes empty folders in a worktree's own, which would keep that from going. */
static void prune_worktree(int folder, const char *path)
{
    AUTO_LISTING struct listing listing = {0};
    AUTO_FREE char *site = xstrndup(path, git_worktree_prefix(path)), *head = path_join(site, "HEAD");
    if (!site[0] || faccessat(folder, head, F_OK, AT_SYMLINK_NOFOLLOW) == 0 ||
        listing_add(&listing, folder, site, false) < 0 || listing.files.count)
        return;
    for (size_t i = listing.folders.count; i-- > 0;) {
        AUTO_CLOSE int parent = nofollow_open_parent(folder, listing.folders.items[i], NULL);
        unlinkat(parent, path_name(listing.folders.items[i]), AT_REMOVEDIR);
    }
}

void git_prune_folders(int folder, const char *path)
{
    static const char *const needed[] = {"refs", "refs/heads", "refs/tags", NULL};
    AUTO_FREE char *above = xstrdup(path);
    prune_worktree(folder, path);
    for (char *slash; (slash = strrchr(above, '/'));) {
        *slash = '\0';
        AUTO_CLOSE int parent = nofollow_open_parent(folder, above, NULL);
        if (text_matches_any(above, needed) ||
            (parent >= 0 && unlinkat(parent, path_name(above), AT_REMOVEDIR) < 0 && errno != ENOENT))
            return;
    }
}

/* Each record is an identity, a space and a lock's path, ended by a NUL. */
static void release_listed(struct git_locks *locks)
{
    AUTO_BUF struct buf ledger = {0};
    if (lseek(locks->ledger, 0, SEEK_SET) < 0 || fd_read_all(locks->ledger, LEDGER_LIMIT, &ledger) < 0)
        return;
    for (size_t at = 0; at < ledger.length; at += strlen(ledger.data + at) + 1) {
        struct identity identity;
        const char *record = ledger.data + at, *path = strchr(record, ' ');
        if (!path || identity_read(locks->folder, ++path, &identity) < 0 || !identity.type)
            continue;
        AUTO_FREE char *name = identity_text(&identity);
        if (text_after(record, name) == path - 1 && nofollow_remove(locks->folder, path) == 0)
            git_prune_folders(locks->folder, path);
    }
    (void)!ftruncate(locks->ledger, 0);
}

int git_locks_open(struct git_locks *locks, const char *ledger, bool patient)
{
    locks->deadline = patient ? 0 : clock_now();
    locks->ledger = fd_open(AT_FDCWD, ledger, O_RDWR | O_CREAT | O_APPEND, 0600, 0);
    if (locks->ledger < 0)
        return locks->ledger;
    release_listed(locks);
    return 0;
}

void git_locks_close(struct git_locks *locks)
{
    if (locks->ledger >= 0)
        release_listed(locks);
    fd_close(&locks->ledger);
}

static int write_down(struct git_locks *locks, int fd, const char *lock)
{
    struct identity identity;
    int r = identity_read(fd, "", &identity);
    AUTO_FREE char *name = identity_text(&identity), *record = xformat("%s %s", name, lock);
    return r < 0 ? r : fd_write_all(locks->ledger, record, strlen(record) + 1);
}

/* A file that has no name yet can be written down before it becomes a lock. */
static int try_lock(struct git_locks *locks, const char *lock)
{
    AUTO_CLOSE int parent = nofollow_open_parent(locks->folder, lock, &locks->owner);
    if (parent < 0)
        return parent;
    AUTO_CLOSE int fd = fd_open(parent, ".", O_WRONLY | O_TMPFILE, S_IRUSR | S_IWUSR, 0);
    if (fd >= 0 && write_down(locks, fd, lock) == 0 && nofollow_hand_over(fd, &locks->owner) == 0 &&
        linkat(AT_FDCWD, path_of_fd(fd).text, parent, path_name(lock), AT_SYMLINK_FOLLOW) == 0)
        return 0;
    AUTO_CLOSE int named = nofollow_create(parent, path_name(lock), &locks->owner);
    int r = named < 0 ? named : write_down(locks, named, lock);
    if (r < 0 && named >= 0)
        unlinkat(parent, path_name(lock), 0);
    return r;
}

int git_lock_take(struct git_locks *locks, const char *path)
{
    AUTO_FREE char *lock = xformat("%s.lock", path);
    for (;; usleep(RETRY_PAUSE)) {
        int r = try_lock(locks, lock);
        if (r != -EEXIST)
            return r;
        if (!locks->deadline)
            locks->deadline = clock_now() + LOCK_PATIENCE;
        if (clock_now() > locks->deadline)
            return r;
    }
}

int git_lock_fill(struct git_locks *locks, const char *path, const struct buf *content,
                  const struct timespec *time, bool durable)
{
    AUTO_FREE char *lock = xformat("%s.lock", path);
    struct stat old;
    AUTO_CLOSE int fd = fd_open(locks->folder, lock, O_WRONLY | O_NONBLOCK, 0, RESOLVE_NO_SYMLINKS);
    if (fd < 0)
        return fd;
    /* A config may hold tokens, and be closed to others for that reason. */
    if (fstatat(locks->folder, path, &old, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(old.st_mode))
        fchmod(fd, old.st_mode & DEFFILEMODE);
    int r = fd_write_all(fd, content->data, content->length);
    if (r == 0 && time && futimens(fd, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, *time}) < 0)
        return -errno;
    return r == 0 && durable && fsync(fd) < 0 ? -errno : r;
}

int git_lock_commit(struct git_locks *locks, const char *path)
{
    const char *name = path_name(path);
    AUTO_FREE char *lock = xformat("%s.lock", name);
    AUTO_CLOSE int parent = nofollow_open_parent(locks->folder, path, NULL);
    if (parent < 0)
        return parent;
    unlinkat(parent, name, AT_REMOVEDIR); /* git leaves empty folders where refs were */
    return renameat(parent, lock, parent, name) < 0 ? -errno : 0;
}

int git_lock_delete(struct git_locks *locks, const char *path)
{
    AUTO_FREE char *lock = xformat("%s.lock", path);
    int r = nofollow_remove(locks->folder, path);
    if (r == 0 || r == -EISDIR)
        r = nofollow_remove(locks->folder, lock);
    git_prune_folders(locks->folder, path);
    return r;
}
