/* What the mediator adds to a write where no mount judges it, and the writes that only then are trapped. */
#include "sandbox/emulation/state.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/path.h"

static bool moves(const struct request *request)
{
    return request->call->action == TRAP_UNLINK || request->call->action == TRAP_RENAME;
}

/* The error that the kernel would give, if a mount made the operand read-only. */
static int refuse(struct request *request, const struct operand *operand)
{
    enum trapped_action action = request->call->action;
    mode_t type = operand_type(operand);
    bool opens = action == TRAP_OPEN && (request->flags & O_TMPFILE) != O_TMPFILE;
    if (!type)
        return request_creates(request, operand) ? -EROFS : -ENOENT;
    if (request_creates(request, operand) && action != TRAP_RENAME && (!opens || request->flags & O_EXCL))
        return -EEXIST;
    if (opens && type == S_IFDIR)
        return -EISDIR;
    if (!opens || request->flags & (O_WRONLY | O_RDWR | O_TRUNC))
        return action == TRAP_LINK ? -EXDEV : -EROFS;
    request->flags &= ~O_CREAT;
    return 0;
}

static int check_operand(struct request *request, const struct operand *operand)
{
    enum operand_access needed = request->call->action <= TRAP_TRUNCATE ? ACCESS_CONTENT : ACCESS_ALL;
    if (operand->verdict != WRITE_PLAIN)
        return 0;
    /* What has no folder and name can only be opened or changed in place. */
    bool needs_name =
        moves(request) || (request->call->action != TRAP_OPEN && request_creates(request, operand));
    return operand->access < needed || (needs_name && !operand->name) ? refuse(request, operand) : 0;
}

int emulation_check_write(struct request *request)
{
    const struct operand *first = &request->first, *second = &request->second;
    bool both = request->has_second && first->verdict == WRITE_PLAIN && second->verdict == WRITE_PLAIN;
    if (moves(request) && first->verdict == WRITE_PLAIN && first->is_fixed)
        return request->flags || request->has_second || operand_type(first) != S_IFDIR ? -EBUSY : -EISDIR;
    if (moves(request) && request->has_second && second->verdict == WRITE_PLAIN && second->is_fixed)
        return request->flags & RENAME_NOREPLACE ? -EEXIST : -EBUSY;
    /* Through a second name, a file could be written that may only be read. */
    if (both && first->entry != second->entry && operand_type(first))
        return request->call->action == TRAP_LINK && operand_type(second) ? -EEXIST : -EXDEV;
    int r = check_operand(request, first);
    return r < 0 || !request->has_second ? r : check_operand(request, second);
}

int request_check_opened(const struct request *request, const struct stat *status)
{
    const struct map_entry *entry = request->first.entry;
    if (!S_ISCHR(status->st_mode) && !S_ISBLK(status->st_mode))
        return 0;
    if (!entry || entry->kind < MAP_DEVICE)
        return -EACCES;
    if (entry->kind == MAP_TERMINALS)
        terminals_add(request->emulation, request->opened);
    return 0;
}

static int set_times(const struct request *request, const char *path)
{
    uint64_t address = request->rest[0];
    int number = request->call->native;
    struct timespec times[2] = {{0}};
    /* utime has two numbers, and the others two pairs. */
    long given[4] = {0};
    bool is_short = number == OLD(SYS_utime);
    int r = address ? thread_read(request, address, given, is_short ? sizeof given / 2 : sizeof given) : 0;
    for (size_t i = 0; i < COUNT(times); i++) {
        long part = is_short ? 0 : given[2 * i + 1];
        if (number != SYS_utimensat && (part < 0 || part >= 1000000))
            return -EINVAL;
        times[i] =
            (struct timespec){given[is_short ? i : 2 * i], number == SYS_utimensat ? part : part * 1000};
    }
    return r < 0 ? r : utimensat(AT_FDCWD, path, address ? times : NULL, 0) < 0 ? -errno : 0;
}

static int set_attribute(const struct request *request, const char *path)
{
    size_t size = request->rest[2];
    if (size > XATTR_SIZE_MAX)
        return -E2BIG;
    AUTO_FREE char *value = xalloc(size + 1);
    int r = size ? thread_read(request, request->rest[1], value, size) : 0;
    return r < 0 ? r : setxattr(path, request->target, value, size, (int)request->rest[3]) < 0 ? -errno : 0;
}

int emulate_metadata(const struct request *request, int pin)
{
    struct fd_path path = path_of_fd(pin);
    switch (request->call->action) {
    case TRAP_CHOWN:
        return fchownat(pin, "", (uid_t)request->rest[0], (gid_t)request->rest[1], AT_EMPTY_PATH) < 0 ? -errno
                                                                                                      : 0;
    case TRAP_SET_TIMES:
        return set_times(request, path.text);
    case TRAP_SET_ATTRIBUTE:
        return set_attribute(request, path.text);
    default:
        return removexattr(path.text, request->target) < 0 ? -errno : 0;
    }
}

int emulate_bind_file(const struct request *request)
{
    const struct operand *file = &request->first;
    const struct fd_path folder = path_of_fd(file->parent);
    struct sockaddr_un address = {AF_UNIX};
    /* A name that fits the command's address may not fit this one, and is then given afterwards. */
    bool is_long = strlen(folder.text) + 1 + strlen(file->name) >= sizeof address.sun_path;
    AUTO_FREE char *name =
        is_long ? xformat(".stile-socket-%ju", (uintmax_t)request->socket->inode) : xstrdup(file->name);
    if (is_long && operand_type(file))
        return -EADDRINUSE;
    stpcpy(stpcpy(stpcpy(address.sun_path, folder.text), "/"), name);
    /* No other mediator can give the name to a socket of the host's before this one's turn ends. */
    struct stat status;
    if (bind(request->socket->fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        lstat(address.sun_path, &status) < 0)
        return -errno;
    request->socket->place = (struct socket_place){status.st_dev, status.st_ino};
    int r =
        is_long && renameat2(file->parent, name, file->parent, file->name, RENAME_NOREPLACE) < 0 ? -errno : 0;
    if (r < 0)
        unlinkat(file->parent, name, 0);
    return r;
}
