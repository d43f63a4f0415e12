/* The mounts of a sandbox's own /proc. */
#include "sandbox/namespaces/planner.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/path.h"

static void cover_for_root(int proc, const struct dirent64 *entry, struct buf *covers)
{
    const char *name = entry->d_name;
    struct stat status = {.st_mode = DTTOIF(entry->d_type)};
    if (entry->d_type != DT_DIR && fstatat(proc, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        status.st_mode = S_IFREG;
    if (S_ISLNK(status.st_mode))
        return;
    AUTO_FREE char *path = path_join("/proc", name);
    mounts_add(covers, MOUNT_SYSTEM, MOUNT_OPTIONAL, path,
               status.st_mode & S_IROTH || S_ISDIR(status.st_mode) ? path + 1 : EMPTY_FILE);
}

/* Uid 0 may write /proc/sys, and may chmod any entry of /proc for the whole machine. So for root, each entry
 * that is not a process's is made read-only, and those that only root may read are emptied. */
static int list_root_covers(struct buf *covers)
{
    AUTO_CLOSE int proc = open("/proc", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    /* A small buffer: processes are listed last, and listing them is slow. */
    union {
        struct dirent64 aligned;
        char bytes[512];
    } list;
    for (bool more = true; more;) {
        ssize_t length = proc < 0 ? -1 : getdents64(proc, &list, sizeof list);
        if (length < 0)
            return -errno;
        more = length > 0;
        for (ssize_t at = 0; more && at < length;) {
            const struct dirent64 *entry = (const void *)(list.bytes + at);
            at += entry->d_reclen;
            more = !isdigit((unsigned char)entry->d_name[0]);
            if (more && entry->d_name[0] != '.')
                cover_for_root(proc, entry, covers);
        }
    }
    /* The folder that covers this root-only one is always empty. */
    mounts_add(covers, MOUNT_SYSTEM, MOUNT_OPTIONAL, "/proc/tty/driver", "proc/tty/ldisc");
    return 0;
}

int plan_proc(bool is_root, struct buf *covers, struct error *error)
{
    mounts_add(covers, MOUNT_PROC, MOUNT_ON_NEW_FOLDER, "/proc", NULL);
    int r = is_root ? list_root_covers(covers) : 0;
    if (r < 0)
        return error_from(error, r, "plan mounts", "cannot list /proc");
    /* It names the keys in the caller's keyrings. */
    mounts_add(covers, MOUNT_SYSTEM, MOUNT_OPTIONAL, "/proc/keys", EMPTY_FILE);
    return 0;
}
