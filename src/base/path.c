#include "base/path.h"

#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/buf.h"

char *path_join(const char *base, const char *path)
{
    if (path[0] == '/' || !base[0])
        return xstrdup(path);
    struct buf joined = {0};
    buf_add_text(&joined, base);
    if (path[0] && joined.data[joined.length - 1] != '/')
        buf_add_char(&joined, '/');
    buf_add_text(&joined, path);
    return buf_take(&joined);
}

char *path_clean(const char *base, const char *path)
{
    AUTO_FREE char *joined = path_join(base, path);
    struct buf clean = {0};
    char *state = NULL;
    for (char *part = strtok_r(joined, "/", &state); part; part = strtok_r(NULL, "/", &state)) {
        if (strcmp(part, "..") == 0) {
            if (clean.length)
                buf_truncate(&clean, (size_t)(strrchr(clean.data, '/') - clean.data));
        } else if (strcmp(part, ".") != 0) {
            buf_add_char(&clean, '/');
            buf_add_text(&clean, part);
        }
    }
    if (!clean.length)
        buf_add_char(&clean, '/');
    return buf_take(&clean);
}

char *path_parent(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash && slash > path ? xstrndup(path, (size_t)(slash - path)) : xstrdup("/");
}

const char *path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *path_beneath(const char *path, const char *folder)
{
    size_t length = strcmp(folder, "/") == 0 ? 0 : strlen(folder);
    if (strncmp(path, folder, length) != 0)
        return NULL;
    return path[length] == '/' ? path + length + 1 : path[length] ? NULL : path + length;
}

bool path_is_child(const char *path, const char *folder)
{
    const char *rest = path_beneath(path, folder);
    return rest && strcmp(rest, path_name(path)) == 0;
}

const char *path_within(const char *path, const struct strv *folders)
{
    STRV_FOREACH (folder, folders)
        if (path_beneath(path, folder))
            return folder;
    return NULL;
}

char *path_from_mount_table(const char *field)
{
    char *path = xstrdup(field), *to = path;
    for (const char *from = field; *from; from++, to++) {
        bool escaped = from[0] == '\\' && strspn(from + 1, "01234567") >= 3;
        *to = escaped ? (char)((from[1] - '0') << 6 | (from[2] - '0') << 3 | (from[3] - '0')) : *from;
        from += escaped ? 3 : 0;
    }
    *to = '\0';
    return path;
}

struct fd_path path_of_fd(int fd)
{
    struct fd_path path;
    snprintf(path.text, sizeof path.text, "/proc/self/fd/%d", fd);
    return path;
}

bool path_climbs_only_at_start(const char *path)
{
    while (strncmp(path, "../", 3) == 0 || strncmp(path, "./", 2) == 0)
        path = strchr(path, '/') + 1;
    return !strstr(path, "/..");
}

bool path_holds_any(const char *folder, const struct strv *paths)
{
    STRV_FOREACH (path, paths)
        if (path_beneath(path, folder))
            return true;
    return false;
}
