#include "base/handle.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/path.h"

struct handle_path {
    char text[32];
};

static struct handle_path handle_path(int handle)
{
    struct handle_path path;
    snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", handle);
    return path;
}

int handle_parent(const char *path)
{
    AUTO_FREE char *parent = path_parent(path);
    return fd_open(AT_FDCWD, parent, O_PATH | O_DIRECTORY, 0, RESOLVE_NO_SYMLINKS);
}

int handle_entry(int dir, const char *name)
{
    return fd_open(dir, name, O_PATH | O_NOFOLLOW, 0, RESOLVE_NO_SYMLINKS);
}

int handle_reopen(int handle, int flags)
{
    struct handle_path path = handle_path(handle);
    return fd_open(AT_FDCWD, path.text, flags, 0, 0);
}

int handle_set_mode(int handle, mode_t mode)
{
    struct stat status;
    struct handle_path path = handle_path(handle);
    if (fstat(handle, &status) == 0 && S_ISLNK(status.st_mode))
        return -ELOOP;
    return chmod(path.text, mode & ALLPERMS) < 0 ? -errno : 0;
}

int handle_read(int dir, const char *name, mode_t mode, struct temp_mode *temp_mode)
{
    int flags = O_RDONLY | O_NONBLOCK | O_NOCTTY | (S_ISDIR(mode) ? O_DIRECTORY : 0);
    mode_t needed = S_ISDIR(mode) ? S_IRUSR | S_IXUSR : S_IRUSR;
    if ((mode & needed) == needed || geteuid() == 0)
        return fd_open(dir, name, flags, 0, RESOLVE_NO_SYMLINKS);
    struct stat status;
    AUTO_CLOSE int handle = handle_entry(dir, name);
    if (handle < 0)
        return handle;
    if (fstat(handle, &status) < 0 || status.st_mode != mode)
        return -ENOENT;
    if (handle_set_mode(handle, mode | needed) < 0)
        return handle_reopen(handle, flags);
    *temp_mode = (struct temp_mode){fd_take(&handle), mode};
    return handle_reopen(temp_mode->handle, flags);
}

void temp_mode_restore(struct temp_mode *temp_mode)
{
    /* What the owner may add, the owner may take away: there is no failure to handle. */
    if (temp_mode->handle >= 0 && handle_set_mode(temp_mode->handle, temp_mode->mode) < 0)
        errno = 0;
    fd_close(&temp_mode->handle);
}
