/* Answers the lookups of files that no mount can show or take away. It guards nothing: a command that gets
 * past it, as through a symlink, finds the view as it is. */
#include "sandbox/mediator/request.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/resolve.h"
#include "base/text.h"
#include "sandbox/emulation/state.h"

void corrections_add(struct corrections *corrections, const char *path, const char *copy)
{
    strv_add(copy ? &corrections->added : &corrections->removed, path);
    if (copy)
        strv_add(&corrections->copies, copy);
}

void corrections_free(struct corrections *corrections)
{
    strv_free(&corrections->added);
    strv_free(&corrections->copies);
    strv_free(&corrections->removed);
}

bool operand_holds_added(const struct request *request, const struct operand *operand)
{
    const struct corrections *corrections = request->settings->corrections;
    return corrections && operand->verdict == WRITE_PLAIN &&
           path_holds_any(operand->path, &corrections->added);
}

/* Most lookups are about other names, and need no more than this. */
static bool may_name(const char *written, const struct strv *paths)
{
    STRV_FOREACH (path, paths)
        if (strstr(written, path_name(path)))
            return true;
    return false;
}

static int open_to_read(struct request *request, int pin, mode_t type)
{
    if (type == S_IFLNK)
        return -ELOOP;
    int fd = fd_open(AT_FDCWD, path_of_fd(pin).text, O_RDONLY | (request->flags & O_NONBLOCK), 0, 0);
    request->opened = fd < 0 ? -1 : fd;
    return fd < 0 ? fd : 0;
}

static int tell_link(const struct request *request, int pin, mode_t type)
{
    AUTO_FREE char *target = type == S_IFLNK ? resolve_read_link(pin, "") : NULL;
    return type == S_IFLNK ? request_tell_link(request, target) : -EINVAL;
}

static int answer_from(struct request *request, int pin, mode_t type)
{
    bool may_write = request->settings->rules;
    switch (request->call->action) {
    case TRAP_OPEN:
        return request->flags & O_DIRECTORY ? -ENOTDIR : open_to_read(request, pin, type);
    case TRAP_CHDIR:
        return -ENOTDIR;
    case TRAP_STAT:
    case TRAP_STATX:
        return request_tell_status(request, pin);
    case TRAP_ACCESS:
        return request->mode & W_OK && !may_write
                   ? -EROFS
                   : checked(syscall(SYS_faccessat2, pin, "", request->mode, AT_EMPTY_PATH | AT_EACCESS));
    case TRAP_READ_LINK:
        return tell_link(request, pin, type);
    case TRAP_GET_ATTRIBUTE:
    case TRAP_LIST_ATTRIBUTES:
        return request_tell_attributes(request, pin);
    case TRAP_SET_TIMES:
        return may_write ? emulate_metadata(request, pin) : -EROFS;
    default:
        return LET_PASS;
    }
}

/* Never a folder, which would lead out of the view. */
static int answer_added(struct request *request, const char *copy)
{
    struct stat status;
    rights_restore(request->rights);
    AUTO_CLOSE int pin = fd_open(AT_FDCWD, copy, O_PATH | O_NOFOLLOW, 0, RESOLVE_NO_SYMLINKS);
    int r = rights_lower(request->rights);
    if (r < 0 || pin < 0 || fstat(pin, &status) < 0)
        return r < 0 ? r : LET_PASS;
    if (!S_ISREG(status.st_mode) && (!S_ISLNK(status.st_mode) || request_follows_last(request)))
        return LET_PASS;
    return text_ends_with(request->first.written, "/") ? -ENOTDIR
                                                       : answer_from(request, pin, status.st_mode & S_IFMT);
}

/* Whether ".." in it leads where its text says. */
static bool has_no_link(const struct request *request, const char *start)
{
    const char *written = request->first.written;
    if (path_climbs_only_at_start(written))
        return true;
    if (request->emulation)
        return false;
    AUTO_FREE char *inner = xstrndup(written, (size_t)(path_name(written) - written)),
                   *folder = path_join(start, inner);
    AUTO_CLOSE int fd = root_open(request->settings->root, folder, O_PATH);
    return fd >= 0;
}

int request_correct(struct request *request)
{
    const struct corrections *corrections = request->settings->corrections;
    const char *written = request->first.written;
    if (request->call->action == TRAP_LIST)
        return request_correct_listing(request);
    if (!may_name(written, &corrections->added) && !may_name(written, &corrections->removed))
        return LET_PASS;
    AUTO_FREE char *start = operand_start(request, &request->first);
    AUTO_FREE char *path =
        start && has_no_link(request, start) ? operand_unmirror(request, path_clean(start, written)) : NULL;
    if (path && path_within(path, &corrections->removed))
        return -ENOENT;
    for (size_t i = 0; path && i < corrections->added.count; i++)
        if (text_equal(corrections->added.items[i], path))
            return answer_added(request, corrections->copies.items[i]);
    return LET_PASS;
}
