#include "base/fd.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"

void fd_close(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

int fd_take(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}

int fd_open(int dir, const char *path, int flags, mode_t mode, uint64_t resolve)
{
    struct open_how how = {.flags = (unsigned)flags | O_CLOEXEC, .mode = mode, .resolve = resolve};
    /* A scoped lookup gives up with EAGAIN when any rename or mount on the machine raced with it. */
    for (int tries = 0;; tries++) {
        long fd = syscall(SYS_openat2, dir, path, &how, sizeof how);
        if (fd >= 0)
            return (int)fd;
        if ((errno != EAGAIN && errno != EINTR) || tries == 128)
            return -errno;
    }
}

int fd_write_all(int fd, const void *bytes, size_t length)
{
    for (size_t done = 0; done < length;) {
        ssize_t written = write(fd, (const char *)bytes + done, length - done);
        if (written < 0 && errno != EINTR)
            return -errno;
        if (written > 0)
            done += (size_t)written;
    }
    return 0;
}

int fd_read_all(int fd, size_t limit, struct buf *into)
{
    for (size_t total = 0; total <= limit;) {
        size_t room = total < 4000 ? 4000 : 65536;
        ssize_t got = read(fd, buf_reserve(into, room), room);
        if (got == 0)
            return 0;
        if (got < 0 && errno != EINTR)
            return -errno;
        if (got > 0) {
            buf_commit(into, (size_t)got);
            total += (size_t)got;
        }
    }
    return -EFBIG;
}

int fd_seal(int fd)
{
    if (fchmod(fd, 0444) < 0 ||
        fcntl(fd, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SHRINK | F_SEAL_SEAL) < 0 ||
        lseek(fd, 0, SEEK_SET) < 0)
        return -errno;
    return 0;
}

int fd_lock(int fd, int kind, int64_t patience)
{
    int64_t deadline = 0;
    for (useconds_t pause = 20; flock(fd, kind | LOCK_NB) < 0; pause += pause < MILLISECOND ? pause : 0) {
        if (errno != EWOULDBLOCK)
            return -errno;
        deadline = deadline ?: clock_now() + patience;
        if (clock_now() > deadline)
            return -ETIMEDOUT;
        usleep(pause);
    }
    return 0;
}

int fd_set_nonblocking(int fd)
{
    int flags = fcntl(fd, F_GETFL);
    return flags < 0 || fcntl(fd, F_SETFL, flags | O_NONBLOCK) < 0 ? -errno : 0;
}

union control {
    struct cmsghdr header;
    char room[CMSG_SPACE(FD_PASS_MAX * sizeof(int))];
};

int fd_send(int socket, const void *bytes, size_t length, const int *fds, size_t count)
{
    union control control = {.room = {0}};
    struct iovec part = {(void *)bytes, length};
    struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1};
    if (count > FD_PASS_MAX)
        return -EINVAL;
    if (count) {
        message.msg_control = &control;
        message.msg_controllen = CMSG_SPACE(count * sizeof(int));
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        control.header.cmsg_len = CMSG_LEN(count * sizeof(int));
        memcpy(control.room + CMSG_LEN(0), fds, count * sizeof(int));
    }
    ssize_t sent = TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL));
    return sent < 0 ? -errno : (size_t)sent == length ? 0 : -EMSGSIZE;
}

ssize_t fd_receive(int socket, void *bytes, size_t length, int *fds, size_t *count)
{
    union control control = {.room = {0}};
    struct iovec part = {bytes, length};
    struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1, .msg_control = &control};
    size_t room = *count < FD_PASS_MAX ? *count : FD_PASS_MAX;
    message.msg_controllen = CMSG_LEN(room * sizeof(int));
    *count = 0;
    ssize_t got = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC));
    if (got < 0)
        return -errno;
    if (CMSG_FIRSTHDR(&message) && control.header.cmsg_type == SCM_RIGHTS && room) {
        *count = (control.header.cmsg_len - CMSG_LEN(0)) / sizeof(int);
        memcpy(fds, control.room + CMSG_LEN(0), *count * sizeof(int));
    }
    if (message.msg_flags & (MSG_CTRUNC | MSG_TRUNC)) {
        while (*count)
            fd_close(&fds[--*count]);
        return -EMSGSIZE;
    }
    return got;
}

/* A read lease is refused while anyone has the file open for writing. Should someone open it in the moment
 * that the lease is held, the kernel sends a signal: SIGURG is ignored by default. */
bool fd_has_writer(int fd)
{
    if (fcntl(fd, F_SETSIG, SIGURG) < 0)
        return false;
    if (fcntl(fd, F_SETLEASE, F_RDLCK) < 0)
        return errno == EAGAIN;
    fcntl(fd, F_SETLEASE, F_UNLCK);
    return false;
}

size_t fd_raise_limit(void)
{
    struct rlimit files = {0};
    getrlimit(RLIMIT_NOFILE, &files);
    struct rlimit raised = {files.rlim_max < DESCRIPTORS_WANTED ? files.rlim_max : DESCRIPTORS_WANTED,
                            files.rlim_max};
    if (files.rlim_cur < raised.rlim_cur && setrlimit(RLIMIT_NOFILE, &raised) == 0)
        files = raised;
    return files.rlim_cur;
}

bool fd_is_at(int fd, int dir, const char *path)
{
    struct stat kept, named;
    return fstat(fd, &kept) == 0 && fstatat(dir, path, &named, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) == 0 &&
           kept.st_dev == named.st_dev && kept.st_ino == named.st_ino;
}
