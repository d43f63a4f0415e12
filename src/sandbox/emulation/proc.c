/* /proc as a command may have it: the folders of its own processes, and what anyone may read of the rest. The
 * mediator is not under Landlock, so nothing but this keeps it from opening another process's memory. */
#include "sandbox/emulation/state.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/lineage.h"
#include "base/path.h"
#include "base/text.h"

static int open_process(struct request *request, pid_t pid)
{
    if (pid == request->thread)
        return thread_folder(request);
    if (pid != request->proc.pid) {
        fd_close(&request->proc.folder);
        request->proc.pid = pid;
        request->proc.folder = lineage_open(request->emulation->init, pid);
    }
    return request->proc.folder < 0 ? -ENOENT : request->proc.folder;
}

/* Uid 0 owns root's files even without capabilities. "keys" names those in the caller's keyrings. */
static int pin_public(int folder, const char *path, int flags)
{
    struct stat status;
    AUTO_CLOSE int pin = fd_open(folder, path, flags, 0, RESOLVE_NO_SYMLINKS | RESOLVE_BENEATH);
    if (pin < 0 || fstat(pin, &status) < 0)
        return pin < 0 ? pin : -errno;
    return status.st_mode & S_IROTH && !text_equal(path, "keys") && !path_beneath(path, "tty/driver")
               ? fd_take(&pin)
               : -EACCES;
}

int proc_pin(struct request *request, const char *rest, int flags, enum operand_access *access)
{
    flags = O_PATH | (flags & (O_NOFOLLOW | O_DIRECTORY));
    *access = ACCESS_READ;
    if (!isdigit((unsigned char)rest[0])) {
        AUTO_CLOSE int proc = fd_open(AT_FDCWD, "/proc", O_PATH | O_DIRECTORY, 0, 0);
        return pin_public(proc, rest[0] ? rest : ".", flags);
    }
    char *inner;
    long pid = strtol(rest, &inner, 10);
    int folder = pid > INT_MAX || (*inner && *inner != '/') ? -ENOENT : open_process(request, (pid_t)pid);
    if (folder < 0)
        return folder;
    /* That is the host's network. */
    if (strstr(inner, "/net/"))
        return pin_public(folder, inner + 1, flags);
    *access = ACCESS_CONTENT;
    return fd_open(folder, *inner ? inner + 1 : ".", flags, 0, RESOLVE_NO_SYMLINKS | RESOLVE_BENEATH);
}
