#include "history/version.h"

#include <inttypes.h>
#include <string.h>

#include "base/alloc.h"

static int64_t nanoseconds(struct timespec time)
{
    /* A command can set any time, so this must be free to wrap. */
    return (int64_t)((uint64_t)time.tv_sec * NANOSECONDS + (uint64_t)time.tv_nsec);
}

struct version version_from(const struct stat *status)
{
    struct version version = {.mode = status->st_mode, .uid = status->st_uid, .gid = status->st_gid};
    if (version_has_content(&version)) {
        version.size = (uint64_t)status->st_size;
        version.inode = status->st_ino;
        version.modified = nanoseconds(status->st_mtim);
        version.touched = nanoseconds(status->st_ctim);
        version.flags = S_ISREG(status->st_mode) && status->st_nlink > 1 ? VERSION_LINKED : 0;
    }
    return version;
}

bool version_has_content(const struct version *version)
{
    return (S_ISREG(version->mode) || S_ISLNK(version->mode)) && !(version->flags & VERSION_REPOSITORY);
}

bool version_is_folder(const struct version *version)
{
    return S_ISDIR(version->mode) && !(version->flags & VERSION_REPOSITORY);
}

bool version_same_file(const struct version *left, const struct version *right)
{
    return (left->mode & S_IFMT) == (right->mode & S_IFMT) && left->inode == right->inode &&
           left->size == right->size && left->modified == right->modified;
}

char *version_file_key(const struct version *version)
{
    return xformat("%" PRIu64 " %" PRIu64 " %" PRId64, version->inode, version->size, version->modified);
}

bool version_same_content(const struct version *left, const struct version *right)
{
    if ((left->mode & S_IFMT) != (right->mode & S_IFMT))
        return false;
    if (!version_has_content(left))
        return true;
    if (left->flags & right->flags & VERSION_KEPT)
        return memcmp(left->hash, right->hash, HASH_SIZE) == 0;
    return version_same_file(left, right);
}

bool version_same(const struct version *left, const struct version *right)
{
    if (left->mode != right->mode || !version_same_content(left, right))
        return false;
    /* Without hashes, only ctime shows a write whose mtime was put back. A new name for the file moves it
     * too. */
    return (left->flags & right->flags & VERSION_KEPT) || ((left->flags | right->flags) & VERSION_LINKED) ||
           left->touched == right->touched;
}

bool version_is_restorable(const struct version *version)
{
    if (version_has_content(version))
        return version->flags & VERSION_KEPT;
    return !version->mode || version_is_folder(version) ||
           (S_ISFIFO(version->mode) && !(version->flags & VERSION_REPOSITORY));
}

void version_take_content(struct version *version, const struct version *from)
{
    version->flags |= from->flags & VERSION_KEPT;
    memcpy(version->hash, from->hash, HASH_SIZE);
}

bool change_is_unverifiable(const struct change *change)
{
    const struct version *before = &change->before, *after = &change->after;
    return version_has_content(before) && !(before->flags & VERSION_KEPT) && before->mode == after->mode &&
           version_same_file(before, after) && !version_same(before, after);
}

struct change *changes_get(const struct changes *changes, const char *path)
{
    return table_get(&changes->table, path);
}

struct change *changes_put(struct changes *changes, const char *path, const struct version *before,
                           const struct version *after)
{
    struct change *change = changes_get(changes, path);
    if (!change) {
        size_t size = strlen(path) + 1;
        change = xalloc(sizeof *change + size);
        memcpy(change->path, path, size);
        table_put(&changes->table, change->path, change);
    }
    *change = (struct change){*before, *after};
    return change;
}

void changes_extend(struct changes *changes, const char *path, const struct version *before,
                    const struct version *after)
{
    const struct change *earlier = changes_get(changes, path);
    if (earlier)
        before = &earlier->before;
    if (version_same(before, after))
        changes_remove(changes, path);
    else
        changes_put(changes, path, before, after);
}

void changes_remove(struct changes *changes, const char *path)
{
    AUTO_FREE struct change *change = changes_get(changes, path);
    table_remove(&changes->table, path);
}

struct change **changes_sorted(const struct changes *changes)
{
    return (struct change **)table_sorted(&changes->table);
}

void changes_free(struct changes *changes)
{
    table_free_values(&changes->table);
}
