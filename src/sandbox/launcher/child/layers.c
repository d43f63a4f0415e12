/* New file systems, and the layers over the host's caches.
 *
 * An overlay is slow to mount, so one lies over all of HOME. It is mounted outside the view, which gets only
 * the caches in it. That fails if the host has mounts beneath HOME, and then each cache gets its own. Where
 * that fails too, as when the state folder is itself on an overlay, the view shows less. */
#include "sandbox/launcher/child/child.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/mount.h"

/* Leaves in `context` what can configure the file system again. */
static int create_mount(const char *type, const char *const *options, unsigned attributes, int *context)
{
    if ((*context = fsopen(type, FSOPEN_CLOEXEC)) < 0 ||
        fsconfig(*context, FSCONFIG_SET_STRING, "source", type, 0) < 0)
        return -errno;
    for (; options[0]; options += 2)
        if (fsconfig(*context, options[1] ? FSCONFIG_SET_STRING : FSCONFIG_SET_FLAG, options[0], options[1],
                     0) < 0)
            return -errno;
    if (fsconfig(*context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return -errno;
    int fd = fsmount(*context, FSMOUNT_CLOEXEC, attributes);
    return fd < 0 ? -errno : fd;
}

int child_new_mount(const char *type, const char *const *options, unsigned attributes)
{
    AUTO_CLOSE int context = -1;
    return create_mount(type, options, attributes, &context);
}

/* "/proc/self/fd/N". Overlay options cannot carry every path, and would follow its links. */
static const char *name_descriptor(char text[static 48], int fd)
{
    child_format_number(stpcpy(text, "/proc/self/fd/"), (unsigned)fd);
    return text;
}

/* Unless it is volatile, an overlay syncs the whole file system of its changes when it goes. */
static int create_overlay(const int folders[static 3], bool is_volatile, int *context)
{
    char names[3][48];
    for (size_t i = 0; i < COUNT(names); i++)
        if (folders[i] < 0)
            return folders[i];
    const char *options[] = {"lowerdir",
                             name_descriptor(names[0], folders[0]),
                             "upperdir",
                             name_descriptor(names[1], folders[1]),
                             "workdir",
                             name_descriptor(names[2], folders[2]),
                             "userxattr",
                             NULL,
                             is_volatile ? "volatile" : NULL,
                             NULL,
                             NULL};
    return create_mount("overlay", options, HARMLESS, context);
}

static int open_folder(int dir, const char *path)
{
    return fd_open(dir, path, O_PATH | O_DIRECTORY, 0, RESOLVE_NO_SYMLINKS);
}

int child_new_overlay(int lower, int changes)
{
    AUTO_CLOSE int owned_lower = lower, owned_changes = changes, context = -1;
    AUTO_CLOSE int upper = changes < 0 ? changes : open_folder(changes, "upper");
    AUTO_CLOSE int work = changes < 0 ? changes : open_folder(changes, "work");
    return create_overlay((int[]){lower, upper, work}, false, &context);
}

int child_make_folders(const struct child *child, int dir, const char *path, size_t length)
{
    AUTO_CLOSE int folder = open_folder(dir, ".");
    for (const char *part = path; folder >= 0 && part < path + length; part += *part == '/') {
        char name[NAME_MAX + 1];
        size_t size = strcspn(part, "/");
        if (size > NAME_MAX)
            return -ENAMETOOLONG;
        *(char *)mempcpy(name, part, size) = '\0';
        part += size;
        AUTO_CLOSE int parent = fd_take(&folder);
        int r = mkdirat(parent, name, 0755) == 0 ? child_give_to_owner(child, parent, name) : 0;
        folder = r < 0 ? r : open_folder(parent, name);
    }
    return fd_take(&folder);
}

/* `path` is relative. False if it does not fit. */
static bool join(char whole[static PATH_MAX], const char *top, const char *path)
{
    if (strlen(top) + strlen(path) >= PATH_MAX)
        return false;
    stpcpy(stpcpy(whole, top), path);
    return true;
}

/* The folder at a path beneath `top`, which is beneath `dir`. It is made if it is missing. */
static int open_mirror(const struct child *child, int dir, const char *top, const char *path)
{
    char whole[PATH_MAX];
    int fd = join(whole, top, path) ? open_folder(dir, whole) : -ENAMETOOLONG;
    return fd == -ENOENT ? child_make_folders(child, dir, whole, strlen(whole)) : fd;
}

/* A session's sandboxes share their layers. */
static bool shares_layers(const struct child *child, bool copy)
{
    return !copy && (child->has_template || child->start.makes_template);
}

int child_open_layered(const struct child *child, const char *path, bool copy)
{
    char whole[PATH_MAX];
    struct statfs about;
    const char *top = copy                         ? STAGE_PLACE "/copies/"
                      : shares_layers(child, copy) ? SHARED_PLACE "/layers/"
                                                   : STAGE_PLACE "/layers/";
    AUTO_CLOSE int fd = join(whole, top, path) ? open_folder(AT_FDCWD, whole) : -1;
    return fd >= 0 && fstatfs(fd, &about) == 0 && about.f_type == OVERLAYFS_SUPER_MAGIC ? fd_take(&fd)
                                                                                        : -ENOENT;
}

static int create_layer(struct child *child, const struct mount_step *step, int *context)
{
    char host[PATH_MAX], number[21];
    bool copy = step->action == MOUNT_LAYER_COPY;
    AUTO_CLOSE int lower = copy && step->source[0]       ? child_open_layered(child, step->path, false)
                           : join(host, "/", step->path) ? open_folder(AT_FDCWD, host)
                                                         : -1;
    AUTO_CLOSE int changes = lower < 0 ? lower : open_folder(AT_FDCWD, copy ? STAGE_PLACE : step->source);
    if (changes < 0)
        return changes;
    child_format_number(number, child->layer_steps);
    AUTO_CLOSE int upper =
        open_mirror(child, changes, copy ? "copied-" : "upper/", copy ? number : step->path);
    AUTO_CLOSE int work = open_mirror(child, changes, copy ? "copying-" : "work/", number);
    /* A volatile overlay leaves this to keep the next from trusting it. A cache may lose its last writes. */
    if (!copy && work >= 0) {
        unlinkat(work, "work/incompat/volatile/dirty", 0);
        unlinkat(work, "work/incompat/volatile", AT_REMOVEDIR);
    }
    return create_overlay((int[]){lower, upper, work}, !copy, context);
}

int child_mount_layer(struct child *child, const struct mount_step *step)
{
    bool copy = step->action == MOUNT_LAYER_COPY;
    child->layer_steps++;
    AUTO_CLOSE int served = child_open_layered(child, step->path, copy), context = -1;
    AUTO_CLOSE int tree = served < 0 ? create_layer(child, step, &context) : -1;
    if (tree < 0)
        return 0;
    AUTO_CLOSE int top = open_folder(AT_FDCWD, shares_layers(child, copy) ? SHARED_PLACE : STAGE_PLACE);
    AUTO_CLOSE int place = top < 0 ? top : open_mirror(child, top, copy ? "copies/" : "layers/", step->path);
    if (place < 0 || move_mount(tree, "", place, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) < 0)
        return place < 0 ? place : -errno;
    return child->start.makes_template ? child_send_ready(child, context, context)
                                       : child_tell_layers(child, true);
}

int child_tell_layers(const struct child *child, bool has_more)
{
    return child->awaits_layers ? fd_send(child->link, &has_more, sizeof has_more, NULL, 0) : 0;
}

int child_await_layer(struct child *child)
{
    return fd_receive(child->link, &child->awaits_layers, sizeof(bool), NULL, &(size_t){0}) == sizeof(bool)
               ? 0
               : -EPIPE;
}

int child_await_layers(struct child *child)
{
    int r = 0;
    while (r == 0 && child->awaits_layers)
        r = child_await_layer(child);
    return r;
}
