#include "workspace/stored.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"

#define STEP "open workspace"
/* A prune holds the lock only while it renames, unless it was stopped. */
#define CLAIM_PATIENCE (10 * SECOND)
#define CLAIM_RETRY_MILLISECONDS 2

char *stored_root(const char *home)
{
    const char *variable = getenv("XDG_STATE_HOME");
    return variable && variable[0] == '/' ? path_join(variable, "stile")
                                          : path_join(home, ".local/state/stile");
}

/* -EWOULDBLOCK also if the folder was taken away before the lock was won. */
static int lock_folder(const char *folder, int kind)
{
    struct stat held, named;
    AUTO_CLOSE int fd = fd_open(AT_FDCWD, folder, O_RDONLY | O_DIRECTORY, 0, 0);
    if (fd < 0 || flock(fd, kind | LOCK_NB) < 0 || fstat(fd, &held) < 0)
        return fd < 0 ? fd : -errno;
    return stat(folder, &named) == 0 && named.st_ino == held.st_ino ? fd_take(&fd) : -EWOULDBLOCK;
}

int stored_claim(const char *folder, const char *path, struct error *error)
{
    AUTO_CLOSE int fd = -1;
    for (int64_t deadline = clock_now() + CLAIM_PATIENCE; (fd = lock_folder(folder, LOCK_SH)) < 0;) {
        int r = fd == -ENOENT ? folder_make(AT_FDCWD, folder, 0700) : fd;
        if (r == -EWOULDBLOCK && clock_now() > deadline)
            return error_set(error, EWOULDBLOCK, STEP,
                             "another process, perhaps a stopped prune, has locked %s", folder);
        if (r == -EWOULDBLOCK) {
            poll(NULL, 0, CLAIM_RETRY_MILLISECONDS);
        } else if (r < 0 || (faccessat(AT_FDCWD, folder, F_OK, 0) < 0 && clock_now() > deadline)) {
            (void)error_from(error, r < 0 ? r : fd, STEP, "cannot make the state folder %s", folder);
            return error_remedy(error, "Point XDG_STATE_HOME at a folder that you can write");
        }
    }
    AUTO_ORIGIN struct origin origin;
    origin_observe(path, &origin);
    /* On a full or read-only disk the trail must still be readable. A stale note could make a workspace that
     * moved to another disk look deleted; none only leaves it unknown. */
    if (origin_save(fd, &origin) < 0)
        unlinkat(fd, ORIGIN_FILE, 0);
    return fd_take(&fd);
}

int stored_lock(const char *folder, struct stored_lock *lock)
{
    *lock = (struct stored_lock){lock_folder(folder, LOCK_EX), -1};
    if (lock->folder < 0)
        return lock->folder;
    /* A stile of the first release takes no lock on the folder, but holds these in its checkpoint store. */
    struct flock owners = {.l_type = F_WRLCK};
    lock->history = fd_open(lock->folder, STORED_HISTORY "/lock", O_RDWR | O_NOFOLLOW, 0, 0);
    if (lock->history < 0)
        return 0;
    if (flock(lock->history, LOCK_EX | LOCK_NB) < 0 || fcntl(lock->history, F_OFD_GETLK, &owners) < 0)
        return -errno;
    return owners.l_type == F_UNLCK ? 0 : -EWOULDBLOCK;
}

void stored_unlock(struct stored_lock *lock)
{
    fd_close(&lock->history);
    fd_close(&lock->folder);
}

static long long find_last_use(int folder)
{
    static const char *const witnesses[] = {ORIGIN_FILE, STORED_AUDIT "/head", STORED_HISTORY "/lock"};
    struct stat status;
    long long latest = 0;
    for (size_t i = 0; i < COUNT(witnesses); i++)
        if (fstatat(folder, witnesses[i], &status, 0) == 0 && status.st_mtime > latest)
            latest = status.st_mtime;
    return latest || fstat(folder, &status) < 0 ? latest : status.st_mtime;
}

static void add(struct stored_list *list, const char *root, const char *name)
{
    AUTO_FREE char *path = path_join(root, name);
    AUTO_CLOSE int folder = fd_open(AT_FDCWD, path, O_PATH | O_DIRECTORY, 0, 0);
    if (folder < 0)
        return;
    struct stored stored = {xstrdup(name), TAKE(path), .last_use = find_last_use(folder)};
    stored.noted = origin_load(folder, name, &stored.origin);
    if (!stored.noted)
        stored.origin.path = origin_recover(folder, name);
    AUTO(stored_unlock) struct stored_lock lock;
    stored.in_use = stored_lock(stored.folder, &lock) == -EWOULDBLOCK;
    list->items = xresize(list->items, list->count + 1, sizeof *list->items);
    list->items[list->count++] = stored;
}

static void add_with_ancestors(struct strv *places, const char *path)
{
    if (strv_has(places, path))
        return;
    strv_add(places, path);
    AUTO_FREE char *parent = path_parent(path);
    add_with_ancestors(places, parent);
}

/* Projects tend to lie side by side. */
static void guess_origins(struct stored_list *list, const struct strv *hints)
{
    AUTO_STRV struct strv places = {0};
    for (struct stored *stored = list->items; stored < list->items + list->count; stored++) {
        if (!stored->origin.path && !places.count) {
            STRV_FOREACH (hint, hints)
                add_with_ancestors(&places, hint);
            for (size_t i = 0; i < list->count; i++)
                if (list->items[i].origin.path)
                    add_with_ancestors(&places, list->items[i].origin.path);
        }
        for (size_t i = 0; !stored->origin.path && i < places.count; i++)
            stored->origin.path = origin_guess(places.items[i], stored->name);
    }
}

static int last_used_first(const void *left, const void *right)
{
    const struct stored *one = left, *other = right;
    return one->last_use == other->last_use  ? strcmp(one->name, other->name)
           : one->last_use > other->last_use ? -1
                                             : 1;
}

int stored_list(const char *root, const struct strv *hints, struct stored_list *list, struct error *error)
{
    AUTO_DIR DIR *folder = folder_open(AT_FDCWD, root);
    if (!folder)
        return errno == ENOENT ? 0 : error_system(error, "read the state directory", "%s", root);
    for (struct dirent *entry; (entry = folder_next(folder));)
        if (origin_is_folder_name(entry->d_name))
            add(list, root, entry->d_name);
    if (!list->count)
        return 0;
    guess_origins(list, hints);
    for (struct stored *stored = list->items; stored < list->items + list->count; stored++)
        stored->presence = origin_presence(&stored->origin, stored->last_use);
    qsort(list->items, list->count, sizeof *list->items, last_used_first);
    return 0;
}

void stored_list_free(struct stored_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        free(list->items[i].name);
        free(list->items[i].folder);
        origin_free(&list->items[i].origin);
        usages_free(&list->items[i].parts);
    }
    free(list->items);
    *list = (struct stored_list){0};
}

uint64_t stored_measure(struct stored *stored)
{
    AUTO_CLOSE int folder = fd_open(AT_FDCWD, stored->folder, O_PATH | O_DIRECTORY, 0, 0);
    uint64_t total = 0;
    usages_free(&stored->parts);
    usages_list(folder, ".", true, &stored->parts);
    for (size_t i = 0; i < stored->parts.count; i++)
        total += stored->parts.items[i].bytes;
    return total;
}
