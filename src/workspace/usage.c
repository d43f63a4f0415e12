#include "workspace/usage.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/nofollow.h"

#define BLOCK_BYTES 512

static uint64_t measure_tree(int dir, const char *name, const struct stat *outer, unsigned depth)
{
    struct stat status;
    if (fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return 0;
    uint64_t bytes = (uint64_t)status.st_blocks * BLOCK_BYTES;
    /* Each name of a file takes its share. */
    if (!S_ISDIR(status.st_mode))
        return status.st_nlink > 1 ? bytes / status.st_nlink : bytes;
    if ((outer && outer->st_dev != status.st_dev) || depth == NOFOLLOW_DEPTH_LIMIT)
        return bytes;
    AUTO_DIR DIR *folder = folder_open(dir, name);
    for (struct dirent *entry; folder && (entry = folder_next(folder));)
        bytes += measure_tree(dirfd(folder), entry->d_name, &status, depth + 1);
    return bytes;
}

uint64_t usage_of_tree(int dir, const char *path)
{
    return measure_tree(dir, path, NULL, 0);
}

static int newest_first(const void *left, const void *right)
{
    const struct usage *one = left, *other = right;
    return one->modified == other->modified  ? strcmp(other->name, one->name)
           : one->modified > other->modified ? -1
                                             : 1;
}

void usages_list(int dir, const char *path, bool measure, struct usages *usages)
{
    AUTO_DIR DIR *folder = folder_open(dir, path);
    struct stat status;
    for (struct dirent *entry; folder && (entry = folder_next(folder));) {
        if (fstatat(dirfd(folder), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        usages->items = xresize(usages->items, usages->count + 1, sizeof *usages->items);
        usages->items[usages->count++] =
            (struct usage){xstrdup(entry->d_name), measure ? usage_of_tree(dirfd(folder), entry->d_name) : 0,
                           (int64_t)((uint64_t)status.st_mtim.tv_sec * 1000000000 + status.st_mtim.tv_nsec)};
    }
    if (usages->count)
        qsort(usages->items, usages->count, sizeof *usages->items, newest_first);
}

void usages_free(struct usages *usages)
{
    for (size_t i = 0; i < usages->count; i++)
        free(usages->items[i].name);
    free(usages->items);
    *usages = (struct usages){0};
}
