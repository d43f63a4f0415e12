/* Each call starts from an open folder, and follows no symlink. All but an assumed one take one name there.
 */
#include "sandbox/mediator/request.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "model/limits.h"
#include "sandbox/emulation/state.h"

#define OPEN_FLAGS                                                                                  \
    (O_ACCMODE | O_CREAT | O_EXCL | O_TRUNC | O_APPEND | O_NONBLOCK | O_SYNC | O_DSYNC | O_DIRECT | \
     O_DIRECTORY | O_NOATIME | O_TMPFILE)

mode_t operand_type(const struct operand *operand)
{
    struct stat status;
    if (!operand->name)
        return operand->unnamed >= 0 ? S_IFREG : 0;
    return fstatat(operand->parent, operand->name, &status, AT_SYMLINK_NOFOLLOW) == 0
               ? status.st_mode & S_IFMT
               : 0;
}

/* The kernel keeps a mount point from being renamed or removed only by those in its namespace. */
bool operand_is_mount_point(const struct operand *operand)
{
    struct statx status;
    if (operand->entry)
        return operand->verdict == WRITE_PLAIN && (operand->is_fixed || operand->is_pinned);
    return operand->verdict == WRITE_PLAIN &&
           statx(operand->parent, operand->name, AT_SYMLINK_NOFOLLOW, 0, &status) == 0 &&
           status.stx_attributes & STATX_ATTR_MOUNT_ROOT;
}

/* With its final slash, which the kernel has errors of its own for. To be freed. */
static char *spell(const struct operand *operand)
{
    return operand->must_be_folder ? xformat("%s/", operand->name) : xstrdup(operand->name);
}

static int open_first(const struct request *request, int flags, mode_t mode)
{
    const struct operand *operand = &request->first;
    if (operand->is_assumed)
        return served_place_open(operand->place, operand->path, flags | O_EXCL, mode);
    AUTO_FREE char *name = operand->unnamed < 0 ? spell(operand) : NULL;
    AUTO_CLOSE int fd = name ? fd_open(operand->parent, name, flags | (flags & O_PATH ? O_NOFOLLOW : 0), mode,
                                       RESOLVE_NO_SYMLINKS | RESOLVE_BENEATH)
                             : fd_open(AT_FDCWD, path_of_fd(operand->unnamed).text, flags, mode, 0);
    bool is_new = (flags & (O_CREAT | O_EXCL)) == (O_CREAT | O_EXCL);
    return fd >= 0 && request->emulation && !is_new && request_check_hidden(request) < 0 ? TRY_LATER
                                                                                         : fd_take(&fd);
}

/* The command may have no room for the descriptor, and the file must then keep its content. */
static bool would_lose_content(const struct request *request)
{
    const struct operand *first = &request->first;
    struct stat status;
    return (request->flags & (O_TRUNC | O_EXCL)) == O_TRUNC && request->flags & (O_WRONLY | O_RDWR) &&
           first->name && fstatat(first->parent, first->name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           S_ISREG(status.st_mode) && status.st_size;
}

static int do_open(struct request *request)
{
    request->empties = would_lose_content(request);
    int flags = request->flags & OPEN_FLAGS & ~(request->empties ? O_TRUNC : 0);
    bool creates = flags & O_CREAT || request_makes_unnamed(request);
    /* It must not wait here, for a named pipe's reader or for a lease. */
    int fd = open_first(request, flags | O_NONBLOCK | O_NOCTTY, creates ? request->mode & ALLPERMS : 0);
    if (!(flags & O_NONBLOCK) &&
        (fd == -EWOULDBLOCK || (fd == -ENXIO && operand_type(&request->first) == S_IFIFO)))
        return TRY_LATER;
    request->opened = fd < 0 ? -1 : fd;
    struct stat status;
    int r = fd < 0 ? fd : flags & O_NONBLOCK ? 0 : checked(fcntl(fd, F_SETFL, flags));
    return r < 0 || !request->emulation ? r
           : fstat(fd, &status) < 0     ? -errno
                                        : request_check_opened(request, &status);
}

/* The command may have lowered its own. */
static uint64_t find_size_limit(const struct request *request)
{
    struct rlimit own;
    uint64_t limit = request->settings->file_size;
    return prlimit(request->thread, RLIMIT_FSIZE, NULL, &own) == 0 && own.rlim_cur < limit ? own.rlim_cur
                                                                                           : limit;
}

static int do_truncate(const struct request *request)
{
    struct stat status;
    if (request->length < 0)
        return -EINVAL;
    AUTO_CLOSE int file = open_first(request, O_PATH, 0);
    if (file < 0 || fstat(file, &status) < 0 || S_ISLNK(status.st_mode))
        return file < 0 ? file : -ELOOP;
    if (request->length > status.st_size && (uint64_t)request->length > find_size_limit(request))
        return -EFBIG;
    if (!S_ISREG(status.st_mode))
        return S_ISDIR(status.st_mode) ? -EISDIR : -EINVAL;
    /* truncate would wait here for a lease. */
    AUTO_CLOSE int fd = fd_open(AT_FDCWD, path_of_fd(file).text, O_WRONLY | O_NONBLOCK, 0, 0);
    return fd == -EWOULDBLOCK ? TRY_LATER : fd < 0 ? fd : checked(ftruncate(fd, request->length));
}

static int do_chmod(const struct request *request)
{
    struct stat status;
    AUTO_CLOSE int file = open_first(request, O_PATH, 0);
    if (file < 0 || fstat(file, &status) < 0 || S_ISLNK(status.st_mode))
        return file < 0 ? file : -EOPNOTSUPP;
    return checked(chmod(path_of_fd(file).text, request->mode & ALLPERMS));
}

static int do_metadata(const struct request *request)
{
    AUTO_CLOSE int file = open_first(request, O_PATH, 0);
    return file < 0 ? file : emulate_metadata(request, file);
}

static int do_link(const struct request *request, const char *name)
{
    if (request->flags & ~(AT_SYMLINK_FOLLOW | AT_EMPTY_PATH))
        return -EINVAL;
    /* Through a second name, a protected file could be written unjudged. */
    if (request->first.verdict != WRITE_PLAIN || request->second.verdict != WRITE_PLAIN)
        return -EXDEV;
    AUTO_CLOSE int file = open_first(request, O_PATH, 0);
    return file < 0 ? file
                    : checked(linkat(AT_FDCWD, path_of_fd(file).text, request->second.parent, name,
                                     AT_SYMLINK_FOLLOW));
}

/* A folder in a root was pinned for what it held, so it may go once it is empty. */
static int do_unlink(const struct request *request, const char *name)
{
    const struct operand *first = &request->first;
    bool may_be_pinned = request->flags & AT_REMOVEDIR &&
                         (first->entry || (first->place && first->place->is_root)) &&
                         !text_equal(first->name, ".");
    AUTO_CLOSE int file = removed_files_open(request);
    bool may_be_mounted = file < 0 || first->entry || text_equal(first->name, ".");
    if (!may_be_pinned && may_be_mounted && operand_is_mount_point(first) &&
        (request->flags || operand_type(first) != S_IFDIR))
        return -EBUSY;
    const struct write_rules *rules = request->settings->rules;
    if (first->verdict == WRITE_TO_DRAFT && request->thread == *request->index_holder &&
        rules->stays_for_git(rules->context, first->path))
        return 0;
    if (request->flags & AT_REMOVEDIR && operand_holds_added(request, first))
        return -ENOTEMPTY;
    int r = checked(unlinkat(first->parent, name, request->flags));
    if (r == 0 && file >= 0)
        removed_files_add(request->removed, &file);
    /* The command sees a stand-in for what it has removed already, and git removes that to make way. */
    AUTO_CLOSE int stand_in =
        r == -ENOENT && first->verdict == WRITE_TO_DRAFT && !request->settings->corrections
            ? root_open(request->settings->root, first->path, O_PATH | O_NOFOLLOW)
            : -1;
    return stand_in >= 0 ? 0 : r;
}

static int act(struct request *request)
{
    const struct operand *first = &request->first;
    AUTO_FREE char *name = first->name ? spell(first) : NULL,
                   *second = request->second.name ? spell(&request->second) : NULL;
    switch (request->call->action) {
    case TRAP_OPEN:
    case TRAP_OPEN_HOW:
        return do_open(request);
    case TRAP_TRUNCATE:
        return do_truncate(request);
    case TRAP_CHMOD:
        return do_chmod(request);
    case TRAP_CHOWN:
    case TRAP_SET_TIMES:
    case TRAP_SET_ATTRIBUTE:
    case TRAP_REMOVE_ATTRIBUTE:
        return do_metadata(request);
    case TRAP_LINK:
        return second ? do_link(request, second) : LET_PASS;
    default:
        break;
    }
    if (!name)
        return LET_PASS;
    switch (request->call->action) {
    case TRAP_MKDIR:
        return checked(mkdirat(first->parent, name, request->mode));
    case TRAP_MKNOD:
        return checked(mknodat(first->parent, name, request->mode, (dev_t)request->length));
    case TRAP_BIND:
        return emulate_bind_file(request);
    case TRAP_SYMLINK:
        return checked(symlinkat(request->target, first->parent, name));
    case TRAP_UNLINK:
        return do_unlink(request, name);
    default:
        return second ? request_rename(request, name, second) : LET_PASS;
    }
}

int request_act(struct request *request)
{
    const struct operand *first = &request->first;
    const struct write_rules *rules = request->settings->rules;
    if (first->verdict == WRITE_TO_DRAFT && request->thread == *request->index_holder &&
        request_creates(request, first) && rules->yields_to_git(rules->context, first->path))
        unlinkat(first->parent, first->name, 0);
    bool corrects = umask_apply(request, request_makes_unnamed(request));
    int r = act(request);
    if (r == 0 && corrects)
        umask_correct(request);
    return r;
}
