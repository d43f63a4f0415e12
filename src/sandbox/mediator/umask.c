/* A new file gets the command's umask. A thread cannot have one of its own, since containers refuse unshare.
 * So the mode is masked before the call, and what the supervisor's own umask took beyond that is put back
 * afterwards. */
#include "sandbox/mediator/request.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/path.h"

int umask_read(pid_t thread, mode_t *mask)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/status", thread);
    int number = status_read_number(AT_FDCWD, path, "\nUmask:", 8);
    if (number < 0)
        return number;
    *mask = (mode_t)number;
    return 0;
}

bool umask_differs(const struct request *request)
{
    return request->mode & (request->umask ^ request->rights->umask);
}

bool umask_apply(struct request *request, bool makes_unnamed)
{
    const struct operand *first = &request->first;
    char folder[sizeof(struct fd_path) + NAME_MAX + 1];
    if (!umask_differs(request) || !first->name || (!makes_unnamed && operand_type(first)))
        return false;
    snprintf(folder, sizeof folder, "%s/%s", path_of_fd(first->parent).text,
             makes_unnamed ? first->name : ".");
    /* A default ACL takes the place of any umask. */
    if (lgetxattr(folder, "system.posix_acl_default", NULL, 0) > 0)
        return false;
    request->mode &= ~request->umask;
    return true;
}

void umask_correct(const struct request *request)
{
    const struct operand *first = &request->first;
    struct stat status;
    AUTO_CLOSE int made =
        request->opened >= 0 ? -1 : fd_open(first->parent, first->name, O_PATH, 0, RESOLVE_NO_SYMLINKS);
    int fd = request->opened >= 0 ? request->opened : made;
    if (fstat(fd, &status) == 0 && (status.st_mode ^ request->mode) & ACCESSPERMS)
        chmod(path_of_fd(fd).text,
              (status.st_mode & ALLPERMS & ~ACCESSPERMS) | (request->mode & ACCESSPERMS));
}
