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

char *resolve_read_link(int dir, const char *path)
{
    char target[PATH_MAX];
    ssize_t length = readlinkat(dir, path, target, sizeof target);
    return length < 0 ? NULL : xstrndup(target, (size_t)length);
}

/* Where an absolute path's walk begins, to be freed. Takes that part off the path. */
static char *take_start(const struct path_walk *walk, const char **path)
{
    const char *known = walk->without_links ? path_within(*path, walk->without_links) : NULL;
    if (!known || !(*path)[strlen(known)])
        return xstrdup("/");
    *path += strlen(known);
    return xstrdup(known);
}

int path_walk(const struct path_walk *walk, const char *path, char **reached)
{
    AUTO_FREE char *pending = xstrdup(path);
    const char *rest = pending;
    *reached = take_start(walk, &rest);
    for (unsigned links = 0; *(rest += strspn(rest, "/"));) {
        AUTO_FREE char *name = xstrndup(rest, strcspn(rest, "/")), *folder = *reached, *target = NULL;
        rest += strlen(name);
        *reached = path_clean(folder, name);
        int r = walk->look(walk->context, &(struct walk_step){folder, name, *reached, !*rest}, &target);
        if (r < 0 || (target && ++links > LINKS_MAX))
            return r < 0 ? r : -ELOOP;
        if (!target)
            continue;
        char *expanded = xformat("%s%s", target, rest);
        free(pending);
        free(*reached);
        rest = pending = expanded;
        *reached = target[0] == '/' ? take_start(walk, &rest) : TAKE(folder);
    }
    return 0;
}

/* Most paths hold no link, which one lookup can tell. */
static bool is_plain(const char *path, bool may_be_missing)
{
    if (path[0] != '/' || strstr(path, "/.."))
        return false;
    AUTO_CLOSE int fd = fd_open(AT_FDCWD, path, O_PATH, 0, RESOLVE_NO_SYMLINKS);
    return fd >= 0 || (fd == -ENOENT && may_be_missing);
}

struct link_walk {
    bool may_be_missing;
    struct strv *links;
};

static int look_on_host(void *context, const struct walk_step *step, char **target)
{
    const struct link_walk *resolution = context;
    if (!(*target = resolve_read_link(AT_FDCWD, step->path)))
        return errno == EINVAL || (resolution->may_be_missing && (errno == ENOENT || errno == ENOTDIR))
                   ? 0
                   : -errno;
    if (resolution->links)
        strv_add_once(resolution->links, step->path);
    return 0;
}

char *resolve_path(const char *path, bool may_be_missing, struct strv *links)
{
    if (is_plain(path, may_be_missing))
        return path_clean("/", path);
    AUTO_FREE char *reached = NULL;
    int r = path_walk(&(struct path_walk){look_on_host, &(struct link_walk){may_be_missing, links}}, path,
                      &reached);
    errno = -r;
    return r < 0 ? NULL : TAKE(reached);
}

const char *resolve_link_within(const struct strv *links, const struct strv *folders)
{
    STRV_FOREACH (link, links)
        if (path_within(link, folders))
            return link;
    return NULL;
}
