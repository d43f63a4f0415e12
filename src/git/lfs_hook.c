#include "git/lfs_hook.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/path.h"
#include "base/resolve.h"
#include "git/private.h"

#define HOOKS "hooks"
#define HOOK "pre-push"
/* git-lfs knows this text as its own. */
#define SCRIPT "#!/bin/sh\ngit lfs pre-push \"$@\"\n"

static bool is_installed(void)
{
    AUTO_STRV struct strv folders = {0};
    strv_split(&folders, getenv("PATH") ?: "", ':');
    STRV_FOREACH (folder, &folders) {
        AUTO_FREE char *program = path_join(folder, "git-lfs");
        if (folder[0] == '/' && access(program, X_OK) == 0)
            return true;
    }
    return false;
}

void git_lfs_hook_read(int real, struct git_lfs_hook *hook, struct buf *key)
{
    struct identity identity;
    if (identity_read(real, HOOKS, &identity) < 0 || (identity.type && identity.type != S_IFDIR) ||
        identity_read(real, HOOKS "/" HOOK, &identity) < 0 || identity.type || !is_installed())
        return;
    hook->is_missing = true;
    buf_format(key, "%c" HOOK, 0);
    AUTO_DIR DIR *folder = folder_open(real, HOOKS);
    for (const struct dirent *entry; folder && (entry = folder_next(folder));) {
        if (identity_read(dirfd(folder), entry->d_name, &identity) < 0)
            continue;
        buf_format(key, "%c%s %llu %lld", 0, entry->d_name, (unsigned long long)identity.inode,
                   (long long)identity.changed);
        if (identity.type == S_IFDIR)
            strv_add_owned(&hook->folders, path_join(HOOKS, entry->d_name));
    }
}

static int write_script(int place, const char *path, const struct owner *owner)
{
    AUTO_CLOSE int fd = nofollow_create(place, path, owner);
    int r = fd < 0 ? fd : fd_write_all(fd, SCRIPT, sizeof SCRIPT - 1);
    return r < 0 ? r : nofollow_set_mode(fd, owner->mode);
}

/* The link passes through the folder "lfs", and so leads nowhere until git-lfs has made that. git thus runs
 * no hook in a repository that does not use LFS. */
static int link_script(const char *common, int place)
{
    AUTO_BUF struct buf target = {0};
    buf_format(&target, "%s/lfs/..", common);
    for (const char *at = common; *at; at++)
        if (*at == '/')
            buf_add_text(&target, "/..");
    buf_format(&target, GIT_REAL_PREFIX "%s/" HOOK, common);
    return symlinkat(target.data, place, HOOKS "/" HOOK) < 0 ? -errno : 0;
}

/* A folder stays empty, as a mount point. */
static int copy_entry(int hooks, const char *name, int place, const struct owner *owner)
{
    struct stat status;
    AUTO_FREE char *path = path_join(HOOKS, name), *target = resolve_read_link(hooks, name);
    if (target)
        return symlinkat(target, place, path) < 0 ? -errno : 0;
    if (fstatat(hooks, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return -errno;
    if (S_ISDIR(status.st_mode))
        return nofollow_make_folder(place, path, owner);
    AUTO_CLOSE int source = nofollow_open(hooks, name, &status);
    /* git could not run it either. */
    if (source == -EINVAL || (source == -EACCES && !(status.st_mode & S_IXUSR)))
        return 0;
    AUTO_CLOSE int copy = source < 0 ? source : nofollow_create(place, path, owner);
    int r = copy < 0 ? copy : nofollow_copy_content(source, &status, copy);
    return r < 0 ? r : nofollow_set_mode(copy, status.st_mode & ACCESSPERMS);
}

int git_lfs_hook_make(const char *common, bool has_lfs, int place, const struct owner *owner)
{
    AUTO_FREE char *hooks = path_join(common, HOOKS);
    AUTO_CLOSE int real = nofollow_open_folder(AT_FDCWD, hooks);
    AUTO_DIR DIR *folder = real < 0 ? NULL : folder_open(real, ".");
    int r = real < 0 && real != -ENOENT ? real : nofollow_make_folder(place, HOOKS, owner);
    for (const struct dirent *entry; r == 0 && folder && (entry = folder_next(folder));)
        r = copy_entry(real, entry->d_name, place, owner);
    if (r < 0 || (r = write_script(place, HOOK, owner)) < 0)
        return r;
    return has_lfs ? write_script(place, HOOKS "/" HOOK, owner) : link_script(common, place);
}

void git_lfs_hook_mount(const struct git_lfs_hook *hook, const char *common, const char *place,
                        struct view *view)
{
    AUTO_FREE char *hooks = path_join(common, HOOKS), *copy = path_join(place, HOOKS);
    AUTO_FREE char *shown = xformat(GIT_REAL_PREFIX "%s/" HOOK, common), *script = path_join(place, HOOK);
    view_add(view, VIEW_READ, hooks, copy);
    view_add(view, VIEW_READ, shown, script);
    /* The key does not cover what is in these. */
    STRV_FOREACH (folder, &hook->folders) {
        AUTO_FREE char *path = path_join(common, folder);
        view_add(view, VIEW_READ, path, path);
    }
}
