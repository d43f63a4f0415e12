/* Landlock, as a second fence behind the mounts: the command may read the view and nothing else, and write
 * only beneath the folders that are granted. It also keeps the command from tracing any process outside. */
#include "sandbox/launcher/child/child.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/kernel.h"

#define ACCESS_READ (LANDLOCK_ACCESS_FS_EXECUTE | LANDLOCK_ACCESS_FS_READ_FILE | LANDLOCK_ACCESS_FS_READ_DIR)
#define ACCESS_WRITE_FILE \
    (LANDLOCK_ACCESS_FS_WRITE_FILE | LANDLOCK_ACCESS_FS_TRUNCATE | LANDLOCK_ACCESS_FS_IOCTL_DEV)

static int allow(struct child *child, int fd, uint64_t access)
{
    struct landlock_path_beneath_attr rule = {access & landlock_file_rights(child->settings.landlock_abi),
                                              fd};
    return checked(syscall(SYS_landlock_add_rule, child->ruleset, LANDLOCK_RULE_PATH_BENEATH, &rule, 0));
}

int child_landlock_open(struct child *child)
{
    if (!child->settings.landlock_abi)
        return 0;
    struct landlock_ruleset_attr ruleset = {.handled_access_fs =
                                                landlock_file_rights(child->settings.landlock_abi)};
    child->ruleset = (int)syscall(SYS_landlock_create_ruleset, &ruleset, sizeof ruleset, 0);
    return checked(child->ruleset);
}

int child_landlock_grant(struct child *child, int fd, unsigned mount_flags)
{
    struct stat status;
    if (!child->settings.landlock_abi)
        return 0;
    if (fstat(fd, &status) < 0)
        return -errno;
    if (mount_flags & MOUNT_FILES_ONLY || !S_ISDIR(status.st_mode))
        return allow(child, fd, ACCESS_WRITE_FILE);
    return allow(child, fd, mount_flags & MOUNT_SOCKETS ? ~0ULL : ~LANDLOCK_ACCESS_FS_RESOLVE_UNIX);
}

int child_landlock_enforce(struct child *child)
{
    if (!child->settings.landlock_abi)
        return 0;
    int r = child->settings.without_namespaces ? 0 : allow(child, child->root, ACCESS_READ);
    if (r < 0 || (r = checked(syscall(SYS_landlock_restrict_self, child->ruleset, 0))) < 0)
        return r;
    child->guarantees |=
        GUARANTEE_LANDLOCK |
        (child->settings.landlock_abi >= LANDLOCK_ABI_RESOLVE_UNIX ? GUARANTEE_UNIX_SOCKETS : 0);
    return 0;
}

/* A socket's name holds no content, so binding one is left to the first ruleset. */
int child_landlock_narrow(const struct child *child, const char *paths, size_t count)
{
    uint64_t writes = landlock_file_rights(child->settings.landlock_abi) &
                      ~(ACCESS_READ | LANDLOCK_ACCESS_FS_MAKE_SOCK | LANDLOCK_ACCESS_FS_IOCTL_DEV |
                        LANDLOCK_ACCESS_FS_RESOLVE_UNIX);
    struct landlock_ruleset_attr attributes = {.handled_access_fs = writes};
    AUTO_CLOSE int ruleset = (int)syscall(SYS_landlock_create_ruleset, &attributes, sizeof attributes, 0);
    if (ruleset < 0)
        return -errno;
    for (; count--; paths += strlen(paths) + 1) {
        /* What is missing or hidden needs no right. */
        AUTO_CLOSE int fd = fd_open(AT_FDCWD, paths, O_PATH | O_DIRECTORY, 0, RESOLVE_NO_SYMLINKS);
        if (fd >= 0 && syscall(SYS_landlock_add_rule, ruleset, LANDLOCK_RULE_PATH_BENEATH,
                               &(struct landlock_path_beneath_attr){writes, fd}, 0) < 0)
            return -errno;
    }
    return fd_take(&ruleset);
}
