#include "history/capture.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/nofollow.h"
#include "base/path.h"
#include "history/objects.h"

#define FINE_TICK (NANOSECONDS / 50)
#define COARSE_TICK (2 * NANOSECONDS)
#define SMALL_FILE (16 * KIB)
/* A thread takes this many files at a time, and is not worth starting for fewer than twice as many. */
#define SHARE 32UL

static bool is_racy(const struct version *version)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    int64_t tick = version->touched % NANOSECONDS ? FINE_TICK : COARSE_TICK;
    return version->touched > now.tv_sec * NANOSECONDS + now.tv_nsec - tick;
}

int capture_open(int dir, const char *name, bool remote, struct version *version)
{
    struct temp_mode temp_mode = {-1};
    struct stat status;
    AUTO_CLOSE int fd = nofollow_open_as_owner(dir, name, version->mode, &temp_mode);
    bool opened_up = temp_mode.handle >= 0;
    temp_mode_restore(&temp_mode);
    if (fd < 0)
        return fd;
    if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
        return -ENOENT;
    uint32_t left_out = version->flags & VERSION_LEFT_OUT;
    *version = version_from(&status);
    /* Giving oneself permission moves ctime, so such a file would stay racy for ever. */
    version->flags |= left_out | (!opened_up && is_racy(version) ? VERSION_RACY : 0) |
                      (!remote && fd_has_writer(fd) ? VERSION_BUSY : 0);
    return fd_take(&fd);
}

int parent_cache_get(struct parent_cache *cache, const char *path)
{
    if (!cache->path || path_beneath(path, cache->path) != path_name(path)) {
        parent_cache_free(cache);
        *cache = (struct parent_cache){path_parent(path), nofollow_open_parent(AT_FDCWD, path, NULL)};
    }
    return cache->fd;
}

void parent_cache_free(struct parent_cache *cache)
{
    if (cache->path)
        fd_close(&cache->fd);
    free(TAKE(cache->path));
}

/* A file whose mode must be changed for the reading is left to one thread, since it may have several names.
 */
static void read_small_file(struct pending_file *file, struct parent_cache *parent, bool remote)
{
    struct version version = file->version;
    if (file->dropped || !S_ISREG(version.mode) || !(version.mode & S_IRUSR) || version.size >= SMALL_FILE)
        return;
    int dir = parent_cache_get(parent, file->path);
    AUTO_CLOSE int fd = dir < 0 ? dir : capture_open(dir, path_name(file->path), remote, &version);
    if (fd < 0 || version.size >= SMALL_FILE)
        return;
    AUTO_FREE char *content = xresize(NULL, version.size + 1, 1);
    ssize_t got = TEMP_FAILURE_RETRY(pread(fd, content, version.size, 0));
    if (got < 0)
        return;
    object_hash(content, (size_t)got, &version);
    file->version = version;
    file->content = TAKE(content);
}

static void *read_files(void *context)
{
    struct read_ahead *ahead = context;
    AUTO(parent_cache_free) struct parent_cache parent = {0};
    for (size_t first; (first = atomic_fetch_add(&ahead->next, SHARE)) < ahead->count;)
        for (size_t i = first; i < first + SHARE && i < ahead->count; i++)
            read_small_file(ahead->files[i], &parent, ahead->remote);
    return NULL;
}

void read_ahead_start(struct read_ahead *ahead, struct pending_file **files, size_t count, bool remote)
{
    *ahead = (struct read_ahead){files, count, remote};
    ahead->threaded = count >= 2 * SHARE && pthread_create(&ahead->thread, NULL, read_files, ahead) == 0;
}

void read_ahead_finish(struct read_ahead *ahead)
{
    read_files(ahead);
    if (ahead->threaded)
        pthread_join(ahead->thread, NULL);
}
