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
#include "base/resolve.h"
#include "base/text.h"
#include "git/private.h"
#include "git/rules.h"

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

static char *lent_target(const char *common, const char *path)
{
    return xformat(GIT_REAL_PREFIX "%s/%s", common, path);
}

void git_lfs_lend(const char *common, int private, const struct owner *owner)
{
    AUTO_LISTING struct listing listing = {0};
    AUTO_CLOSE int real = nofollow_open_folder(AT_FDCWD, common);
    if (real < 0 || listing_add(&listing, real, "lfs/objects", false) < 0)
        return;
    STRV_FOREACH (path, &listing.files) {
        AUTO_FREE char *target = lent_target(common, path);
        AUTO_CLOSE int parent =
            git_rule_find(path)->kind == GIT_LFS_OBJECT ? nofollow_open_parent(private, path, owner) : -1;
        if (parent >= 0)
            (void)!symlinkat(target, parent, path_name(path));
    }
}

bool git_lfs_is_lent(const char *common, int private, const char *path)
{
    AUTO_CLOSE int parent =
        git_rule_find(path)->kind == GIT_LFS_OBJECT ? nofollow_open_parent(private, path, NULL) : -1;
    AUTO_FREE char *target = parent < 0 ? NULL : resolve_read_link(parent, path_name(path));
    AUTO_FREE char *lent = lent_target(common, path);
    return text_equal(target, lent);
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
