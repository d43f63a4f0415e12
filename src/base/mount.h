/* The mount calls, in place of <sys/mount.h>. glibc has the newer ones only since 2.36, and before that its
 * header cannot stand beside the kernel's. */
#pragma once

#include <linux/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

#define MNT_DETACH 2
#define UMOUNT_NOFOLLOW 8

static inline int mount(const char *source, const char *target, const char *type, unsigned long flags,
                        const void *data)
{
    return (int)syscall(SYS_mount, source, target, type, flags, data);
}

static inline int umount2(const char *target, int flags)
{
    return (int)syscall(SYS_umount2, target, flags);
}

static inline int fsopen(const char *type, unsigned flags)
{
    return (int)syscall(SYS_fsopen, type, flags);
}

static inline int fsconfig(int context, unsigned command, const char *key, const void *value, int number)
{
    return (int)syscall(SYS_fsconfig, context, command, key, value, number);
}

static inline int fsmount(int context, unsigned flags, unsigned attributes)
{
    return (int)syscall(SYS_fsmount, context, flags, attributes);
}

static inline int open_tree(int dir, const char *path, unsigned flags)
{
    return (int)syscall(SYS_open_tree, dir, path, flags);
}

static inline int move_mount(int from_dir, const char *from, int to_dir, const char *to, unsigned flags)
{
    return (int)syscall(SYS_move_mount, from_dir, from, to_dir, to, flags);
}

static inline int mount_setattr(int dir, const char *path, unsigned flags, struct mount_attr *attributes,
                                size_t size)
{
    return (int)syscall(SYS_mount_setattr, dir, path, flags, attributes, size);
}
