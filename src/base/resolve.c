#include "base/resolve.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/path.h"

#define LINKS_MAX 40

char *resolve_read_link(const char *path)
{
    char target[PATH_MAX];
    ssize_t length = readlink(path, target, sizeof target);
    return length < 0 ? NULL : xstrndup(target, (size_t)length);
}

/* Most paths hold no link, which one lookup can tell. */
static bool is_plain(const char *path, bool may_be_missing)
{
    if (path[0] != '/' || strstr(path, "/.."))
        return false;
    AUTO_CLOSE int fd = fd_open(AT_FDCWD, path, O_PATH, 0, RESOLVE_NO_SYMLINKS);
    return fd >= 0 || (fd == -ENOENT && may_be_missing);
}

char *resolve_path(const char *path, bool may_be_missing, struct strv *links)
{
    if (is_plain(path, may_be_missing))
        return path_clean("/", path);
    AUTO_FREE char *done = xstrdup("/");
    AUTO_FREE char *pending = xstrdup(path);
    unsigned followed = 0;
    for (const char *rest = pending; *(rest += strspn(rest, "/"));) {
        AUTO_FREE char *name = xstrndup(rest, strcspn(rest, "/"));
        AUTO_FREE char *next = path_clean(done, name);
        rest += strlen(name);
        AUTO_FREE char *target = resolve_read_link(next);
        if (!target) {
            if (errno != EINVAL && !(may_be_missing && (errno == ENOENT || errno == ENOTDIR)))
                return NULL;
            free(done);
            done = TAKE(next);
            continue;
        }
        if (++followed > LINKS_MAX) {
            errno = ELOOP;
            return NULL;
        }
        if (links)
            strv_add_once(links, next);
        if (target[0] == '/')
            done[1] = '\0';
        char *longer = xformat("%s/%s", target, rest);
        free(pending);
        rest = pending = longer;
    }
    return TAKE(done);
}

const char *resolve_link_within(const struct strv *links, const struct strv *folders)
{
    STRV_FOREACH (link, links)
        if (path_within(link, folders))
            return link;
    return NULL;
}
