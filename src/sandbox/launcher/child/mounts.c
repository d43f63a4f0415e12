/* Applies the plan's mounts.
 *
 * The new root is a folder in a memory file system, and is the working directory throughout: relative paths
 * are in the view, absolute ones on the host. The plan starts with the system's own files, whose paths only
 * root can change, and binds them by name. Everything after is opened without following links and mounted by
 * descriptor, because a command may have been there. Another call may even be renaming folders in the private
 * HOME right now, so each place is found from the nearest mount above it, and not from the root. */
#include "sandbox/launcher/child/child.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"
#include "base/mount.h"
#include "base/path.h"

static int open_place(int dir, const char *path)
{
    return fd_open(dir, path, O_PATH | O_NOFOLLOW, 0, RESOLVE_NO_SYMLINKS);
}

static void release_anchors(struct anchors *anchors, size_t kept)
{
    while (anchors->count > kept)
        fd_close(&anchors->items[--anchors->count].fd);
}

/* A step's place: a path from `dir`, which is empty if `dir` is the place itself. */
struct mount_target {
    int dir;
    const char *rest;
};

static struct mount_target find_place(struct anchors *anchors, const char *path)
{
    for (; anchors->count; release_anchors(anchors, anchors->count - 1)) {
        const struct anchor *nearest = &anchors->items[anchors->count - 1];
        const char *rest = path_beneath(path, nearest->path);
        if (rest)
            return (struct mount_target){nearest->fd, rest};
    }
    return (struct mount_target){AT_FDCWD, path};
}

static int open_target(struct child *child)
{
    struct mount_target place = find_place(&child->anchors, child->mount.path);
    if (place.rest[0])
        return open_place(place.dir, place.rest);
    int fd = fcntl(place.dir, F_DUPFD_CLOEXEC, 0);
    return fd < 0 ? -errno : fd;
}

/* A link at the end may be covered, but is never what a mount shows. */
static int open_source(const char *path)
{
    return fd_open(AT_FDCWD, path, O_PATH, 0, RESOLVE_NO_SYMLINKS);
}

static int set_attributes(int dir, const char *path, unsigned recursive, uint64_t set, uint64_t clear)
{
    struct mount_attr attributes = {.attr_set = set, .attr_clr = clear};
    return checked(mount_setattr(dir, path, AT_EMPTY_PATH | recursive, &attributes, sizeof attributes));
}

/* Takes over `tree`, which may be a negative errno. */
static int attach(struct child *child, int tree)
{
    AUTO_CLOSE int owned = tree;
    if (tree < 0)
        return tree;
    AUTO_CLOSE int target = open_target(child);
    if (target < 0)
        return target;
    if (move_mount(tree, "", target, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH) < 0)
        return -errno;
    /* A mount replaces the one that it covers. Only pins nest deeper than there is room for. */
    struct anchors *anchors = &child->anchors;
    if (!find_place(anchors, child->mount.path).rest[0])
        release_anchors(anchors, anchors->count - 1);
    if (anchors->count < COUNT(anchors->items))
        anchors->items[anchors->count++] = (struct anchor){child->mount.path, fd_take(&owned)};
    return 0;
}

/* Takes over `source`, which may be a negative errno. Returns a mount that is not attached yet. */
static int copy_mount(const struct child *child, int source)
{
    AUTO_CLOSE int owned = source;
    if (source < 0)
        return source;
    AUTO_CLOSE int tree =
        open_tree(source, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE | AT_EMPTY_PATH);
    if (tree < 0)
        return -errno;
    /* Private, or a pin in a mirrored folder would double every later mount beneath it. */
    struct mount_attr attributes = {
        .attr_set = HARMLESS | (child->mount.flags & MOUNT_READ_ONLY ? MOUNT_ATTR_RDONLY : 0),
        .propagation = MS_PRIVATE};
    return mount_setattr(tree, "", AT_EMPTY_PATH | AT_RECURSIVE, &attributes, sizeof attributes) < 0
               ? -errno
               : fd_take(&tree);
}

static int bind(struct child *child, int source)
{
    return attach(child, copy_mount(child, source));
}

static int create(int dir, const char *name, mode_t type, const char *target)
{
    if (type == S_IFLNK)
        return checked(symlinkat(target, dir, name));
    return checked(type == S_IFDIR ? mkdirat(dir, name, 0755) : mknodat(dir, name, S_IFREG | 0644, 0));
}

int child_give_to_owner(const struct child *child, int dir, const char *name)
{
    const struct launcher_settings *ids = &child->settings;
    if (!ids->privileged || (ids->uid == ids->own_uid && ids->gid == ids->own_gid))
        return 0;
    return checked(fchownat(dir, name, ids->uid, ids->gid, AT_SYMLINK_NOFOLLOW));
}

static bool is_as_wanted(int dir, const char *name, mode_t type, const char *target)
{
    char found[PATH_MAX];
    struct stat status;
    if (type != S_IFLNK)
        return fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && (status.st_mode & S_IFMT) == type &&
               (type != S_IFDIR || status.st_mode & S_IXUSR);
    ssize_t length = readlinkat(dir, name, found, sizeof found);
    return length == (ssize_t)strlen(target) && memcmp(found, target, (size_t)length) == 0;
}

static int open_parent(struct mount_target place, const char *name)
{
    char parent[PATH_MAX];
    if (name - place.rest >= PATH_MAX)
        return -ENAMETOOLONG;
    *(char *)mempcpy(parent, place.rest, (size_t)(name - place.rest)) = '\0';
    return fd_open(place.dir, parent, O_PATH, 0, RESOLVE_NO_SYMLINKS);
}

static int make_untrusted(const struct child *child, struct mount_target place, mode_t type,
                          const char *target)
{
    const char *slash = strrchr(place.rest, '/'), *name = slash ? slash + 1 : place.rest;
    AUTO_CLOSE int parent = slash ? open_parent(place, name) : -1;
    if (slash && parent < 0)
        return parent;
    int dir = slash ? parent : place.dir;
    /* Another sandbox may be making the same thing. */
    for (int tries = 0; tries < 4; tries++) {
        int r = create(dir, name, type, target);
        if (r != -EEXIST)
            return r < 0 ? r : child_give_to_owner(child, dir, name);
        if (is_as_wanted(dir, name, type, target))
            return 0;
        if ((r = file_displace(dir, name)) < 0)
            return r;
    }
    return -EEXIST;
}

static int make(struct child *child, const struct mount_step *step, mode_t type)
{
    struct mount_target place = find_place(&child->anchors, step->path);
    if (!place.rest[0])
        return 0;
    if (step->flags & MOUNT_UNTRUSTED)
        return make_untrusted(child, place, type, step->source);
    /* The system's mounts may have made it already. */
    int r = create(place.dir, place.rest, type, step->source);
    return r == -EEXIST ? 0 : r;
}

static int write_file(struct child *child, const struct mount_step *step)
{
    struct mount_target place = find_place(&child->anchors, step->path);
    AUTO_CLOSE int fd = openat(place.dir, place.rest, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    return fd < 0 ? -errno : fd_write_all(fd, step->source, strlen(step->source));
}

static int open_scratch(const struct child *child, const char *name, unsigned flags)
{
    bool shared = flags & MOUNT_SHARED;
    AUTO_CLOSE int session = shared && child->has_template ? open_source(SHARED_PLACE) : -1;
    int dir = shared && child->has_template ? session : child->stage;
    if (dir < 0)
        return dir;
    int r = checked(mkdirat(dir, name, shared ? 01777 : 0755));
    if (r == 0 && !shared)
        r = child_give_to_owner(child, dir, name);
    return r < 0 && r != -EEXIST ? r : open_place(dir, name);
}

static int open_blank(const struct child *child, const char *name)
{
    int r = strcmp(name, BLANK_PIPE) == 0 ? checked(mknodat(child->stage, name, S_IFIFO, 0))
                                          : create(child->stage, name, S_IFREG, NULL);
    return r < 0 && r != -EEXIST ? r : open_place(child->stage, name);
}

static int mount_overlay(struct child *child, const struct mount_step *step)
{
    char path[PATH_MAX + 1] = "/";
    if (strlen(step->path) >= PATH_MAX)
        return -ENAMETOOLONG;
    stpcpy(path + 1, step->path);
    return attach(child, child_new_overlay(open_source(path), open_source(step->source)));
}

/* Without overlayfs the folder starts empty, which shows less and allows no more. */
static int mount_disposable(struct child *child, const struct mount_step *step)
{
    AUTO_CLOSE int upper = open_scratch(child, "upper", 0);
    AUTO_CLOSE int work = open_scratch(child, "work", 0);
    int overlay = child_new_overlay(open_source(step->source), open_place(child->stage, "."));
    return overlay < 0 ? bind(child, fd_take(&upper)) : attach(child, overlay);
}

static int mount_cache(struct child *child, const struct mount_step *step)
{
    int source = child_open_layered(child, step->source, step->action == MOUNT_CACHE_COPY);
    if (source < 0 && child->awaits_layers)
        return child_await_layer(child) ?: mount_cache(child, step);
    if (source < 0)
        return step->flags & MOUNT_READ_ONLY ? bind(child, open_source(step->source)) : 0;
    child->mount.flags &= ~(unsigned)MOUNT_READ_ONLY;
    return bind(child, source);
}

static int mirror(struct child *child, const struct mount_step *step)
{
    struct mount_attr shared = {.propagation = MS_SHARED};
    AUTO_CLOSE int source = open_source(step->source);
    if (source < 0 || mount_setattr(source, "", AT_EMPTY_PATH | AT_RECURSIVE, &shared, sizeof shared) < 0)
        return source < 0 ? source : -errno;
    int tree = open_tree(source, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE | AT_EMPTY_PATH);
    return attach(child, tree < 0 ? -errno : tree);
}

static int seed(struct child *child, const struct mount_step *step)
{
    struct mount_target place = find_place(&child->anchors, step->path);
    const char *name = path_name(place.rest);
    struct stat status;
    if (fstatat(place.dir, place.rest, &status, AT_SYMLINK_NOFOLLOW) == 0)
        return 0;
    AUTO_CLOSE int parent = child_make_folders(child, place.dir, place.rest, (size_t)(name - place.rest));
    if (parent >= 0 && file_seed(parent, name, step->source) == 0)
        return child_give_to_owner(child, parent, name);
    return 0;
}

/* Through the sandbox's own /proc, and for its own pid namespace alone. A kernel without the setting starts
 * at 2. */
static int place_pids(struct child *child)
{
    char text[24] = "";
    AUTO_CLOSE int most = child->start.pid_place ? open("proc/sys/kernel/pid_max", O_RDONLY | O_CLOEXEC) : -1;
    if (most < 0 || read(most, text, sizeof text - 1) <= 0)
        return 0;
    child_format_number(text, (strtoull(text, NULL, 10) * child->start.pid_place >> 32) + 1);
    (void)!file_poke(AT_FDCWD, "proc/sys/kernel/ns_last_pid", text);
    return 0;
}

static int grant(struct child *child, const struct mount_step *step)
{
    struct mount_target place = find_place(&child->anchors, step->path);
    if (!place.rest[0])
        return child_landlock_grant(child, place.dir, step->flags);
    AUTO_CLOSE int fd = open_source(step->path);
    return fd < 0 ? fd : child_landlock_grant(child, fd, step->flags);
}

static int apply(struct child *child, const struct mount_step *step)
{
    static const char *const pts[] = {"ptmxmode", "0666", "mode", "0620", "max", "256", NULL};
    switch (step->action) {
    case MOUNT_FOLDER:
        return make(child, step, S_IFDIR);
    case MOUNT_FILE:
        return write_file(child, step);
    case MOUNT_EMPTY_FILE:
        return make(child, step, S_IFREG);
    case MOUNT_LINK:
        return make(child, step, S_IFLNK);
    case MOUNT_SYSTEM:
        return checked(mount(step->source, step->path, NULL, MS_BIND | MS_REC, NULL));
    case MOUNT_PROC:
        return checked(mount("proc", step->path, "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL))
                   ?: place_pids(child);
    case MOUNT_FREEZE:
        return set_attributes(AT_FDCWD, step->path, AT_RECURSIVE, MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID, 0);
    case MOUNT_THAW:
        return set_attributes(AT_FDCWD, step->path, 0, 0, MOUNT_ATTR_RDONLY);
    case MOUNT_SEAL: {
        AUTO_CLOSE int fd = open_source(step->path);
        return fd < 0 ? fd : set_attributes(fd, "", 0, MOUNT_ATTR_RDONLY, 0);
    }
    case MOUNT_PTS:
        return attach(child, child_new_mount("devpts", pts, MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC));
    case MOUNT_BIND:
        return bind(child, open_source(step->source));
    case MOUNT_REBIND:
        return bind(child, open_target(child));
    case MOUNT_SCRATCH:
        return bind(child, open_scratch(child, step->source, step->flags));
    case MOUNT_BLANK:
        return bind(child, open_blank(child, step->source));
    case MOUNT_OVERLAY:
        return mount_overlay(child, step);
    case MOUNT_DISPOSABLE:
        return mount_disposable(child, step);
    case MOUNT_SEED:
        return seed(child, step);
    case MOUNT_LAYER:
    case MOUNT_LAYER_COPY:
        return child_mount_layer(child, step);
    case MOUNT_CACHE:
    case MOUNT_CACHE_COPY:
        return mount_cache(child, step);
    case MOUNT_MIRROR:
        return mirror(child, step);
    case MOUNT_GRANT:
        return grant(child, step);
    }
    return -EINVAL;
}

int child_mount_scratch(struct child *child, const char *place)
{
    char size[21];
    child_format_number(size, child->settings.scratch_size);
    const char *options[] = {"size", size, "mode", "0755", NULL};
    AUTO_CLOSE int fd = child_new_mount("tmpfs", options, HARMLESS);
    if (fd < 0)
        return fd;
    return move_mount(fd, "", AT_FDCWD, place, MOVE_MOUNT_F_EMPTY_PATH) < 0 ? -errno : fd_take(&fd);
}

int child_make_root(struct child *child)
{
    /* What the host mounts later would arrive writable. */
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
        (child->has_template && chdir(STAGE_PLACE "/root") < 0))
        return -errno;
    if ((child->stage = child_mount_scratch(child, STAGE_PLACE)) < 0)
        return child->stage;
    if (!child->has_template &&
        (fchdir(child->stage) < 0 || mkdir("root", 0) < 0 || chmod("root", 0755) < 0 ||
         mount("root", "root", NULL, MS_BIND, NULL) < 0 || chdir("root") < 0))
        return -errno;
    return checked(child->root = open(".", O_PATH | O_CLOEXEC));
}

static int apply_batch(struct child *child)
{
    const char *at = child->inbox->payload, *end = at + child->inbox->message.payload;
    struct mount_step *step = &child->mount;
    while (mounts_next(&at, end, step)) {
        int r = 0;
        if (step->flags & (MOUNT_ON_NEW_FOLDER | MOUNT_ON_NEW_FILE))
            r = make(child, step, step->flags & MOUNT_ON_NEW_FOLDER ? S_IFDIR : S_IFREG);
        if (r == 0)
            r = apply(child, step);
        /* In a cache, a command may have put a file or a link in the place of a folder on the way. */
        bool is_missing = r == -ENOENT || (step->action != MOUNT_SYSTEM && (r == -ENOTDIR || r == -ELOOP));
        if (r < 0 && !(is_missing && step->flags & MOUNT_OPTIONAL))
            return r;
    }
    step->path = NULL;
    release_anchors(&child->anchors, 0);
    return at == end ? 0 : -EPROTO;
}

int child_mount_part(struct child *child)
{
    mode_t callers = umask(0);
    do {
        int r = child_receive(child, MESSAGE_MOUNTS, NULL, &(size_t){0});
        if (r < 0 || (r = apply_batch(child)) < 0)
            return r;
    } while (!child->inbox->message.last);
    umask(callers);
    return 0;
}

int child_mount_layers(struct child *child)
{
    if (!child->awaits_layers)
        return 0;
    mode_t callers = umask(0);
    int r = apply_batch(child);
    umask(callers);
    return r < 0 ? r : child_tell_layers(child, false);
}

/* Nothing can be mounted on a cover whose own file was removed or replaced, so that cover has to go. */
static int remove_dead_cover(struct child *child)
{
    struct stat status;
    AUTO_CLOSE int target = open_target(child);
    if (target < 0 || fstat(target, &status) < 0)
        return target < 0 ? target : -errno;
    if (status.st_nlink > 0)
        return 0;
    const char *name = path_name(child->mount.path);
    AUTO_CLOSE int parent = open_parent((struct mount_target){AT_FDCWD, child->mount.path}, name);
    if (parent < 0 || fchdir(parent) < 0)
        return parent < 0 ? parent : -errno;
    return umount2(name, MNT_DETACH | UMOUNT_NOFOLLOW) < 0 ? -errno : checked(chdir("/"));
}

/* The view's own folders are read-only, so one is written through a copy of its mount. Never one of the
 * host's. */
static int create_in_view(const struct child *child, int dir, const char *name, mode_t type)
{
    struct stat root, here;
    int r = create(dir, name, type, NULL);
    if (r != -EROFS)
        return r < 0 ? r : child_give_to_owner(child, dir, name);
    if (stat("/", &root) < 0 || fstat(dir, &here) < 0 || root.st_dev != here.st_dev)
        return r;
    AUTO_CLOSE int copy =
        open_tree(dir, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE | AT_EMPTY_PATH);
    if (copy < 0)
        return -errno;
    r = set_attributes(copy, "", 0, 0, MOUNT_ATTR_RDONLY);
    return r < 0 ? r : create(copy, name, type, NULL);
}

static int make_mount_point(const struct child *child)
{
    AUTO_CLOSE int dir = open_place(AT_FDCWD, "/");
    umask(0);
    for (const char *part = child->mount.path; dir >= 0 && *part; part += *part == '/') {
        char name[NAME_MAX + 1];
        size_t length = strcspn(part, "/");
        if (length > NAME_MAX)
            return -ENAMETOOLONG;
        *(char *)mempcpy(name, part, length) = '\0';
        part += length;
        AUTO_CLOSE int parent = fd_take(&dir);
        int r = create_in_view(child, parent, name,
                               *part || child->mount.flags & MOUNT_ON_NEW_FOLDER ? S_IFDIR : S_IFREG);
        dir = r < 0 && r != -EEXIST ? r : open_place(parent, name);
    }
    return dir < 0 ? dir : 0;
}

int child_mount_in_sandbox(struct child *child)
{
    int r = child_receive(child, MESSAGE_MOUNTS, NULL, &(size_t){0});
    const char *at = child->inbox->payload;
    if (r < 0 || !mounts_next(&at, at + child->inbox->message.payload, &child->mount))
        return r < 0 ? r : -EPROTO;
    /* A mount can be copied only from a namespace that this process has rights over. */
    bool from_host = child->mount.action == MOUNT_BIND;
    if (from_host && (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0))
        return -errno;
    AUTO_CLOSE int tree = from_host ? copy_mount(child, open_source(child->mount.source)) : -1;
    if (from_host && tree < 0)
        return tree;
    if (setns(child->template, CLONE_NEWNS) < 0)
        return -errno;
    if (child->mount.flags & (MOUNT_ON_NEW_FOLDER | MOUNT_ON_NEW_FILE) && (r = make_mount_point(child)) < 0)
        return r;
    if (from_host && (r = remove_dead_cover(child)) < 0)
        return r;
    return from_host ? attach(child, fd_take(&tree)) : bind(child, open_target(child));
}

/* The old root ends up on top of the new one, from where it is detached. */
int child_pivot(struct child *child)
{
    fd_close(&child->stage);
    if (syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0)
        return -errno;
    return checked(chdir("/"));
}
