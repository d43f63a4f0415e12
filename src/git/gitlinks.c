#include "git/gitlinks.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <string.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/nofollow.h"
#include "base/path.h"
#include "base/text.h"
#include "git/index.h"
#include "git/rules.h"

/* A cache file holds the paths and then the index's stamp, each ended by a NUL. Its name is a hash of the git
 * folder's path, so short that there are at most 256. */
#define CACHE_FOLDER "gitlinks.v2"
#define CACHE_LIMIT (16 * MIB)

static int list_file(const char *path, size_t hash_size, struct strv *paths)
{
    AUTO_BUF struct buf bytes = {0};
    int r = file_read(AT_FDCWD, path, GIT_FILE_LIMIT, &bytes);
    if (r < 0)
        return r == -ENOENT || r == -EACCES ? 0 : r;
    return git_index_list_gitlinks(&bytes, hash_size, paths) ? 0 : -E2BIG;
}

/* A split index keeps most of its entries in a shared one. */
static int list_shared(const char *folder, size_t hash_size, struct strv *paths)
{
    int r = 0;
    AUTO_DIR DIR *listed = folder_open(AT_FDCWD, folder);
    for (const struct dirent *entry; r == 0 && listed && (entry = folder_next(listed));) {
        AUTO_FREE char *path =
            text_after(entry->d_name, "sharedindex.") ? path_join(folder, entry->d_name) : NULL;
        r = path ? list_file(path, hash_size, paths) : 0;
    }
    return r;
}

static char *cache_path(const struct workspace *workspace, const char *folder)
{
    unsigned char digest[crypto_generichash_BYTES_MIN];
    crypto_generichash(digest, sizeof digest, (const unsigned char *)folder, strlen(folder), NULL, 0);
    return xformat("%s/" CACHE_FOLDER "/%02x", workspace->state, digest[0]);
}

static bool recall(const char *cache, const char *stamp, struct strv *paths)
{
    AUTO_BUF struct buf list = {0};
    size_t size = strlen(stamp) + 1;
    if (file_read(AT_FDCWD, cache, CACHE_LIMIT, &list) < 0 || list.length < size ||
        memcmp(list.data + list.length - size, stamp, size) != 0)
        return false;
    for (size_t at = 0; at < list.length - size; at += strlen(list.data + at) + 1)
        strv_add(paths, list.data + at);
    return true;
}

/* Without the cache the next start is only slower. */
static void remember(const char *cache, const char *stamp, const struct strv *paths)
{
    AUTO_BUF struct buf list = {0};
    AUTO_FREE char *folder = path_parent(cache);
    STRV_FOREACH (path, paths)
        buf_add(&list, path, strlen(path) + 1);
    buf_add(&list, stamp, strlen(stamp) + 1);
    if (folder_make(AT_FDCWD, folder, 0700) == 0)
        (void)!file_replace(AT_FDCWD, cache, list.data, list.length, 0600);
}

int git_gitlinks_list(const struct workspace *workspace, const char *folder, size_t hash_size,
                      struct strv *paths)
{
    struct identity identity;
    AUTO_STRV struct strv found = {0};
    AUTO_FREE char *index = path_join(folder, "index");
    if (identity_read(AT_FDCWD, index, &identity) < 0 || !identity.type)
        return 0;
    AUTO_FREE char *file = identity_text(&identity),
                   *stamp = xformat("%s-%lld", file, (long long)identity.changed);
    AUTO_FREE char *cache = cache_path(workspace, folder);
    if (recall(cache, stamp, paths))
        return 0;
    int r = list_file(index, hash_size, &found);
    if (r == 0 && (r = list_shared(folder, hash_size, &found)) == 0)
        remember(cache, stamp, &found);
    strv_add_all(paths, &found);
    return r;
}
