#include "git/lfs.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"

#define HOOK_LIMIT (64 * KIB)

bool git_lfs_is_genuine(int folder, const char *path)
{
    unsigned char bytes[64 * KIB], hash[crypto_hash_sha256_BYTES];
    char name[2 * sizeof hash + 1];
    crypto_hash_sha256_state state;
    AUTO_CLOSE int fd = nofollow_open(folder, path, NULL);
    ssize_t got = -1;
    crypto_hash_sha256_init(&state);
    while (fd >= 0 && (got = TEMP_FAILURE_RETRY(read(fd, bytes, sizeof bytes))) > 0)
        crypto_hash_sha256_update(&state, bytes, (size_t)got);
    crypto_hash_sha256_final(&state, hash);
    sodium_bin2hex(name, sizeof name, hash, sizeof hash);
    AUTO_FREE char *expected = xformat("lfs/objects/%.2s/%.2s/%s", name, name + 2, name);
    return got == 0 && text_equal(path, expected);
}

int git_lfs_store(int from, int real, const char *path, const struct owner *owner)
{
    if (faccessat(real, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
        return 0;
    AUTO_CLOSE int parent = nofollow_open_parent(real, path, owner);
    return parent < 0 ? parent : nofollow_replace_by_copy(from, path, parent, path_name(path), owner);
}

bool git_lfs_has_objects(int folder)
{
    AUTO_CLOSE int objects = nofollow_open_folder(folder, "lfs/objects");
    AUTO_DIR DIR *entries = objects < 0 ? NULL : folder_open(objects, ".");
    return entries && folder_next(entries);
}

bool git_lfs_has_hook(int folder)
{
    AUTO_BUF struct buf text = {0};
    return nofollow_read(folder, "hooks/pre-push", HOOK_LIMIT, &text) == 0 && strstr(buf_text(&text), "lfs");
}
