/* stile-preload.so: for compilers without namespaces. One asks about thousands of system headers, most of
 * which do not exist, and each question would wait for the mediator. These folders are the host's own in
 * every view, so the kernel can answer. It gains the compiler nothing that it could not ask itself, and every
 * file is still opened by the mediator.
 *
 * It is linked with nothing, so that any glibc can load it. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "model/pass_mark.h"

/* No symlink is followed to judge this, so ".." may lead anywhere in /usr. */
static bool is_system_path(const char *path)
{
    static const char *const folders[] = {PRELOAD_FOLDERS};
    bool is_listed = false;
    for (size_t i = 0; i < sizeof folders / sizeof *folders; i++)
        is_listed |= strncmp(path, folders[i], strlen(folders[i])) == 0 && path[strlen(folders[i])] == '/';
    int depth = 0;
    for (const char *at = path; is_listed && (at = strchr(at, '/')); at++)
        if (strncmp(at, "/..", 3) == 0 ? --depth < 1 : (depth += at[1] != '/' && at[1] != '.') < 1)
            return false;
    return is_listed;
}

static int pin(const char *path)
{
    return (int)syscall(SYS_openat, AT_FDCWD, path, O_PATH | O_CLOEXEC, 0L, 0L, (long)PASS_MARK);
}

/* Its arguments also clear the mark from the register, where a later call would find it. */
static void unpin(int fd)
{
    int code = errno;
    syscall(fd < 0 ? SYS_getpid : SYS_close, fd, 0L, 0L, 0L, 0L, 0L);
    errno = code;
}

int preload_open(const char *path, int flags, ...) __asm__("open");
int preload_open64(const char *path, int flags, ...) __asm__("open64") __attribute__((alias("open")));
char *preload_realpath(const char *path, char *resolved) __asm__("realpath");

int preload_open(const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    long mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, int) : 0;
    va_end(rest);
    if (!(flags & (O_CREAT | O_NOFOLLOW)) && is_system_path(path)) {
        int fd = pin(path);
        unpin(fd);
        if (fd < 0 && errno == ENOENT)
            return -1;
    }
    return (int)syscall(SYS_openat, AT_FDCWD, path, flags, mode, 0L, 0L);
}

char *preload_realpath(const char *path, char *resolved)
{
    char link[32], found[PATH_MAX] = "";
    if (!path) {
        errno = EINVAL;
        return NULL;
    }
    if (is_system_path(path)) {
        int fd = pin(path);
        snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
        long length =
            fd < 0 ? -1
                   : syscall(SYS_readlinkat, AT_FDCWD, link, found, sizeof found - 1, 0L, (long)PASS_MARK);
        unpin(fd);
        if (fd < 0 && errno == ENOENT)
            return NULL;
        found[length < 0 ? 0 : length] = '\0';
    }
    char *real = is_system_path(found) ? strdup(found) : canonicalize_file_name(path);
    if (!real || !resolved)
        return real;
    size_t size = strlen(real) + 1;
    resolved = size > PATH_MAX ? NULL : memcpy(resolved, real, size);
    free(real);
    errno = resolved ? errno : ENAMETOOLONG;
    return resolved;
}
