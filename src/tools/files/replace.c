/* The content goes into a file without a name, which gets one only when it is complete, so a full disk or a
 * killed stile leaves nothing behind. Linux cannot link over an existing name, so a replacement has a
 * temporary name between two system calls. On a file system without O_TMPFILE it has that name for the whole
 * write. */
#include "tools/files/replace.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/fs.h>
#include <linux/limits.h>
#include <sodium.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"

/* Those that chattr sets and a file's owner may. */
#define KEPT_FLAGS                                                                                       \
    (FS_SECRM_FL | FS_UNRM_FL | FS_COMPR_FL | FS_SYNC_FL | FS_NODUMP_FL | FS_NOATIME_FL | FS_NOCOMP_FL | \
     FS_NOCOW_FL)

struct draft {
    int fd, folder;
    char name[32];
    bool named;
};

static void draft_discard(struct draft *draft)
{
    if (draft->named)
        unlinkat(draft->folder, draft->name, 0);
    fd_close(&draft->fd);
}

static int draft_open(struct draft *draft, mode_t mode)
{
    uint64_t unique;
    randombytes_buf(&unique, sizeof unique);
    snprintf(draft->name, sizeof draft->name, ".stile-%016" PRIx64, unique);
    draft->fd = fd_open(draft->folder, ".", O_TMPFILE | O_WRONLY, mode, 0);
    if (draft->fd == -EOPNOTSUPP) {
        draft->fd = fd_open(draft->folder, draft->name, O_CREAT | O_EXCL | O_WRONLY, mode, 0);
        draft->named = draft->fd >= 0;
    }
    return draft->fd < 0 ? draft->fd : 0;
}

static int draft_link(const struct draft *draft, const char *name)
{
    /* AT_EMPTY_PATH would need a capability before Linux 6.10. */
    char self[48];
    snprintf(self, sizeof self, "/proc/thread-self/fd/%d", draft->fd);
    return linkat(AT_FDCWD, self, draft->folder, name, AT_SYMLINK_FOLLOW) < 0 ? -errno : 0;
}

static int copy_flags(int from, int to)
{
    int old = 0, new = 0;
    if (ioctl(from, FS_IOC_GETFLAGS, &old) < 0 || ioctl(to, FS_IOC_GETFLAGS, &new) < 0 ||
        !((old ^ new) & KEPT_FLAGS))
        return 0;
    new = (new & ~KEPT_FLAGS) | (old & KEPT_FLAGS);
    return ioctl(to, FS_IOC_SETFLAGS, &new) < 0 ? -errno : 0;
}

/* The kernel derives these from the content. */
static bool is_derived(const char *name)
{
    return strcmp(name, "security.ima") == 0 || strcmp(name, "security.evm") == 0;
}

static int copy_extended_attributes(int from, int to)
{
    struct {
        char names[XATTR_LIST_MAX], wanted[XATTR_SIZE_MAX], present[XATTR_SIZE_MAX];
    } *room AUTO_FREE = xresize(NULL, 1, sizeof *room);
    /* A new file takes on its folder's default ACL, which the old one may not have had. */
    static const char acl[] = "system.posix_acl_access";
    if (fgetxattr(to, acl, NULL, 0) > 0 && fremovexattr(to, acl) < 0)
        return -errno;
    ssize_t length = flistxattr(from, room->names, sizeof room->names);
    if (length < 0)
        return errno == EOPNOTSUPP ? 0 : -errno;
    for (const char *name = room->names; name < room->names + length; name += strlen(name) + 1) {
        ssize_t size = fgetxattr(from, name, room->wanted, sizeof room->wanted);
        if (size < 0)
            return -errno;
        bool same = fgetxattr(to, name, room->present, sizeof room->present) == size &&
                    memcmp(room->wanted, room->present, (size_t)size) == 0;
        if (!same && !is_derived(name) && fsetxattr(to, name, room->wanted, (size_t)size, 0) < 0)
            return -errno;
    }
    return 0;
}

static int lose(struct replacement *replacement, const char *what, int negative)
{
    replacement->lost = negative == -ENOSPC || negative == -EDQUOT ? NULL : what;
    return negative;
}

/* In this order: a change of owner clears the set-id bits, and an ACL changes the mode. */
static int copy_attributes(struct replacement *replacement, int to)
{
    const struct stat *old = replacement->old_status;
    struct stat new;
    if (fstat(to, &new) < 0)
        return -errno;
    if ((new.st_uid != old->st_uid || new.st_gid != old->st_gid) && fchown(to, old->st_uid, old->st_gid) < 0)
        return lose(replacement, "owner and group", -errno);
    int failure = copy_extended_attributes(replacement->old, to);
    if (failure)
        return lose(replacement, "extended attributes or ACL", failure);
    /* Some file systems refuse chmod and others ignore it: only the outcome counts. */
    (void)fchmod(to, old->st_mode & 07777);
    if (fstat(to, &new) < 0 || new.st_mode != old->st_mode)
        return lose(replacement, "mode", -EPERM);
    return 0;
}

static bool is_unchanged(const struct replacement *replacement)
{
    const struct stat *old = replacement->old_status;
    struct stat now;
    return fstatat(replacement->folder, replacement->name, &now, AT_SYMLINK_NOFOLLOW) == 0 &&
           now.st_ino == old->st_ino && now.st_size == old->st_size && now.st_nlink == old->st_nlink &&
           now.st_ctim.tv_sec == old->st_ctim.tv_sec && now.st_ctim.tv_nsec == old->st_ctim.tv_nsec;
}

static int put_over_old(struct replacement *replacement, struct draft *draft)
{
    int failure = copy_attributes(replacement, draft->fd);
    if (failure)
        return failure;
    /* Some file systems report a full disk only now, and after a crash the name must not lead to nothing. */
    if (fdatasync(draft->fd) < 0 && errno != EINVAL)
        return -errno;
    if (!draft->named && (failure = draft_link(draft, draft->name)))
        return failure;
    draft->named = true;
    if (!is_unchanged(replacement))
        return -ESTALE;
    if (renameat(draft->folder, draft->name, draft->folder, replacement->name) < 0)
        return -errno;
    draft->named = false;
    return 0;
}

static int put_new(const struct replacement *replacement, struct draft *draft)
{
    int folder = draft->folder;
    if (!draft->named)
        return draft_link(draft, replacement->name);
    if (fdatasync(draft->fd) < 0 && errno != EINVAL)
        return -errno;
    if (renameat2(folder, draft->name, folder, replacement->name, RENAME_NOREPLACE) == 0)
        return 0;
    /* NFS has links, but no flags for rename. */
    return errno == EINVAL && linkat(folder, draft->name, folder, replacement->name, 0) == 0 ? 0 : -errno;
}

int replace_file(struct replacement *replacement)
{
    bool replacing = replacement->old >= 0;
    AUTO(draft_discard) struct draft draft = {.fd = -1, .folder = replacement->folder};
    int failure = draft_open(&draft, replacing ? 0600 : 0666);
    if (failure)
        return failure;
    /* Some flags can only be set while a file is empty. */
    if (replacing && (failure = copy_flags(replacement->old, draft.fd)))
        return lose(replacement, "flags", failure);
    if ((failure = fd_write_all(draft.fd, replacement->bytes, replacement->length)))
        return failure;
    if (fstat(draft.fd, &replacement->status) < 0)
        return -errno;
    failure = replacing ? put_over_old(replacement, &draft) : put_new(replacement, &draft);
    return failure == -EEXIST ? -ESTALE : failure;
}
