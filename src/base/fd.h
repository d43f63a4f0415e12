/* Descriptors. Every function returns a negative errno on failure, and opens close-on-exec.
 * All but fd_read_all are safe in a forked child: they do not allocate. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/buf.h"

/* Closes the descriptor unless it is negative, keeps errno, and leaves -1. */
void fd_close(int *fd);
#define AUTO_CLOSE AUTO(fd_close)
/* Hands over ownership: gives the descriptor and leaves -1 in its place. */
int fd_take(int *fd);

/* openat2, with RESOLVE_* flags. */
MUST_CHECK int fd_open(int dir, const char *path, int flags, mode_t mode, uint64_t resolve);
MUST_CHECK int fd_write_all(int fd, const void *bytes, size_t length);
/* Appends the rest of the file; -EFBIG if that is more than `limit` bytes. */
MUST_CHECK int fd_read_all(int fd, size_t limit, struct buf *into);
MUST_CHECK int fd_set_nonblocking(int fd);
/* flock. The holder may have been stopped, so after `patience`, in microseconds, it is -ETIMEDOUT. */
MUST_CHECK int fd_lock(int fd, int kind, int64_t patience);
/* Rewinds a memfd that allows seals. Any user can then open it anew, as /dev/stdin, and none can change it.
 */
MUST_CHECK int fd_seal(int fd);
/* Whether anyone has the file open or mapped for writing. False where the kernel will not say. */
bool fd_has_writer(int fd);

/* Raises this process's soft limit to DESCRIPTORS_WANTED, as far as it may, and returns the limit. */
size_t fd_raise_limit(void);
#define DESCRIPTORS_WANTED 8192

#define FD_PASS_MAX 12
/* One message on a unix socket, with descriptors. Never raises SIGPIPE. */
MUST_CHECK int fd_send(int socket, const void *bytes, size_t length, const int *fds, size_t count);
/* Returns the bytes received, 0 at end-of-file. `*count` is the room in `fds`, and then the number received.
 */
MUST_CHECK ssize_t fd_receive(int socket, void *bytes, size_t length, int *fds, size_t *count);
/* Whether a path, whose last link is not followed, names what a descriptor keeps open. Unlike a time of
 * birth, this holds when overlayfs copies a folder up. */
bool fd_is_at(int fd, int dir, const char *path);
