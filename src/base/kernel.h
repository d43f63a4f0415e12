/* Kernel constants that are newer than the headers of Linux 5.14 and glibc 2.34. */
#pragma once

#include <linux/landlock.h>
#include <linux/magic.h>
#include <linux/seccomp.h>
#include <sys/wait.h>

#if !__GLIBC_PREREQ(2, 36)
#define P_PIDFD ((idtype_t)3)
#endif
#ifndef FUSE_SUPER_MAGIC
#define FUSE_SUPER_MAGIC 0x65735546
#endif
#ifndef SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
#define SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV (1UL << 5)
#endif

#ifndef LANDLOCK_ACCESS_FS_REFER
#define LANDLOCK_ACCESS_FS_REFER (1ULL << 13)
#endif
#ifndef LANDLOCK_ACCESS_FS_TRUNCATE
#define LANDLOCK_ACCESS_FS_TRUNCATE (1ULL << 14)
#endif
#ifndef LANDLOCK_ACCESS_FS_IOCTL_DEV
#define LANDLOCK_ACCESS_FS_IOCTL_DEV (1ULL << 15)
#endif
#ifndef LANDLOCK_ACCESS_FS_RESOLVE_UNIX
#define LANDLOCK_ACCESS_FS_RESOLVE_UNIX (1ULL << 16)
#endif

/* struct landlock_ruleset_attr as of ABI 6. Older kernels take it while the fields that they lack are 0. */
struct landlock_handled {
    __u64 files, network, scoped;
};
#define LANDLOCK_ALL_OF_TCP 3ULL /* bind and connect */
#define LANDLOCK_ALL_SCOPES 3ULL /* abstract sockets and signals */

#ifndef SECCOMP_IOCTL_NOTIF_SET_FLAGS
#define SECCOMP_IOCTL_NOTIF_SET_FLAGS SECCOMP_IOW(4, __u64)
#define SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP (1UL << 0)
#endif

/* The first Landlock ABI that has each. */
#define LANDLOCK_ABI_REFER 2
#define LANDLOCK_ABI_TRUNCATE 3
#define LANDLOCK_ABI_TCP 4
#define LANDLOCK_ABI_IOCTL_DEV 5
#define LANDLOCK_ABI_SCOPES 6
#define LANDLOCK_ABI_RESOLVE_UNIX 9

/* Every right over files that this ABI has. */
static inline __u64 landlock_file_rights(int abi)
{
    return ((LANDLOCK_ACCESS_FS_MAKE_SYM << 1) - 1) |
           (abi >= LANDLOCK_ABI_REFER ? LANDLOCK_ACCESS_FS_REFER : 0) |
           (abi >= LANDLOCK_ABI_TRUNCATE ? LANDLOCK_ACCESS_FS_TRUNCATE : 0) |
           (abi >= LANDLOCK_ABI_IOCTL_DEV ? LANDLOCK_ACCESS_FS_IOCTL_DEV : 0) |
           (abi >= LANDLOCK_ABI_RESOLVE_UNIX ? LANDLOCK_ACCESS_FS_RESOLVE_UNIX : 0);
}

/* All that this ABI can refuse. */
static inline struct landlock_handled landlock_everything(int abi)
{
    return (struct landlock_handled){landlock_file_rights(abi),
                                     abi >= LANDLOCK_ABI_TCP ? LANDLOCK_ALL_OF_TCP : 0,
                                     abi >= LANDLOCK_ABI_SCOPES ? LANDLOCK_ALL_SCOPES : 0};
}
