#include "cgroup/locate.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/vfs.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"

static void keep_first(struct mounted_hierarchy *hierarchy, const char *names, const char *path)
{
    if (!hierarchy->path)
        *hierarchy = (struct mounted_hierarchy){xstrdup(names), xstrdup(path)};
}

void membership_parse(const char *text, struct membership *membership)
{
    AUTO_FREE char *copy = xstrdup(text);
    for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
        strsep(&line, ":");
        const char *names = strsep(&line, ":");
        if (!line || line[0] != '/')
            continue;
        if (!names[0])
            keep_first(&membership->v2, names, line);
        unsigned set = controllers_parse(names);
        for (enum controller each = 0; each < CONTROLLER_COUNT; each++)
            if (set & CONTROLLER_BIT(each))
                keep_first(&membership->v1[each], names, line);
    }
}

int membership_read(struct membership *membership, struct error *error)
{
    AUTO_BUF struct buf text = {0};
    int r = file_read(AT_FDCWD, "/proc/self/cgroup", MEMBERSHIP_SIZE_MAX, &text);
    if (r < 0) {
        (void)error_from(error, r, "find cgroup", "cannot read /proc/self/cgroup");
        return error_remedy(error, "Mount /proc, on a kernel that has cgroups");
    }
    membership_parse(buf_text(&text), membership);
    return 0;
}

static void hierarchy_free(struct mounted_hierarchy *hierarchy)
{
    free(TAKE(hierarchy->names));
    free(TAKE(hierarchy->path));
}

void membership_free(struct membership *membership)
{
    for (enum controller each = 0; each < CONTROLLER_COUNT; each++)
        hierarchy_free(&membership->v1[each]);
    hierarchy_free(&membership->v2);
}

/* A cgroup outside this process's cgroup namespace is shown as /../name, and no mount inside leads to it. */
static bool is_reachable(const char *path)
{
    return path[0] == '/' && !strstr(path, "/../") && !text_ends_with(path, "/..");
}

static char *find_in_mount(const struct mounted_hierarchy *hierarchy, const char *line)
{
    enum {
        ROOT = 3,
        POINT = 4
    };
    AUTO_STRV struct strv fields = {0};
    strv_split(&fields, line, ' ');
    /* After the optional fields: "-", type, source, options. */
    if (fields.count < POINT + 5 || !text_equal(fields.items[fields.count - 4], "-"))
        return NULL;
    const char *type = fields.items[fields.count - 3], *options = fields.items[fields.count - 1];
    if (!text_equal(type, hierarchy->names[0] ? "cgroup" : "cgroup2") ||
        (hierarchy->names[0] && controllers_parse(options) != controllers_parse(hierarchy->names)))
        return NULL;
    AUTO_FREE char *root = path_from_mount_table(fields.items[ROOT]);
    AUTO_FREE char *point = path_from_mount_table(fields.items[POINT]);
    const char *rest = is_reachable(root) && point[0] == '/' ? path_beneath(hierarchy->path, root) : NULL;
    return rest && rest[0] != '/' ? path_clean(point, rest) : NULL;
}

char *hierarchy_find(const struct mounted_hierarchy *hierarchy, const char *mounts)
{
    if (!is_reachable(hierarchy->path))
        return NULL;
    AUTO_FREE char *copy = xstrdup(mounts);
    char *folder = NULL;
    for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
        char *found = strstr(line, " - cgroup") ? find_in_mount(hierarchy, line) : NULL;
        if (found) { /* a later mount may cover an earlier one */
            free(folder);
            folder = found;
        }
    }
    return folder;
}

static int open_checked(const struct mounted_hierarchy *hierarchy, const char *folder)
{
    AUTO_CLOSE int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct statfs system;
    if (fd < 0 || fstatfs(fd, &system) < 0)
        return -errno;
    return system.f_type == (hierarchy->names[0] ? CGROUP_SUPER_MAGIC : CGROUP2_SUPER_MAGIC) ? fd_take(&fd)
                                                                                             : -ENOENT;
}

int hierarchy_open(const struct mounted_hierarchy *hierarchy, char **folder)
{
    if (!hierarchy->path || !is_reachable(hierarchy->path))
        return -ENOENT;
    /* The usual place first: the mount table is slow to read. */
    AUTO_FREE char *usual = xformat(CGROUP_MOUNT "/%s%s", hierarchy->names, hierarchy->path);
    AUTO_FREE char *path = path_clean("/", usual);
    int fd = open_checked(hierarchy, path);
    if (fd < 0) {
        AUTO_BUF struct buf mounts = {0};
        int r = file_read(AT_FDCWD, "/proc/self/mountinfo", MOUNT_TABLE_SIZE_MAX, &mounts);
        if (r < 0)
            return r;
        free(path);
        path = hierarchy_find(hierarchy, buf_text(&mounts));
        fd = path ? open_checked(hierarchy, path) : -ENOENT;
    }
    if (fd >= 0)
        *folder = TAKE(path);
    return fd;
}
