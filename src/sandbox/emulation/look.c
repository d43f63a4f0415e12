/* The calls that read a file or look at one. */
#include "sandbox/emulation/state.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/resolve.h"
#include "base/text.h"

#define READ_FLAGS (O_NONBLOCK | O_SYNC | O_DSYNC | O_DIRECT | O_DIRECTORY | O_NOATIME | O_APPEND)

/* No event tells that a writer has opened a named pipe. But tee would wait only if there is one. */
static bool has_met_writer(int reader)
{
    int ends[2];
    if (poll(&(struct pollfd){reader, POLLIN}, 1, 0) > 0 || pipe2(ends, O_CLOEXEC) < 0)
        return true;
    AUTO_CLOSE int out = ends[0], in = ends[1];
    return tee(reader, in, 1, SPLICE_F_NONBLOCK) != 0;
}

static int open_to_read(struct request *request)
{
    struct operand *operand = &request->first;
    struct stat status;
    int flags = request->flags & READ_FLAGS;
    bool was_waiting = *request->held >= 0;
    /* It must not wait here, for a named pipe's writer or for a lease. */
    AUTO_CLOSE int fd = was_waiting ? fd_take(request->held)
                                    : operand_reach(request, operand, request_follows_last(request),
                                                    flags | O_NONBLOCK | O_NOCTTY);
    if (!was_waiting && request_check_hidden(request) < 0)
        return TRY_LATER;
    if (fd < 0 || fstat(fd, &status) < 0)
        return fd == -EWOULDBLOCK && !(flags & O_NONBLOCK) ? TRY_LATER : fd < 0 ? fd : -errno;
    if (S_ISFIFO(status.st_mode) && operand->unnamed < 0 && !(flags & O_NONBLOCK) && !has_met_writer(fd)) {
        *request->held = fd_take(&fd);
        return TRY_LATER;
    }
    if (!(flags & O_NONBLOCK) && fcntl(fd, F_SETFL, flags) < 0)
        return -errno;
    request->opened = fd_take(&fd);
    return was_waiting ? 0 : request_check_opened(request, &status) ?: proc_name_mappings(request);
}

int emulate_open(struct request *request)
{
    if (!(request->flags & O_PATH))
        return open_to_read(request);
    /* The kernel hands over no descriptor of this kind. */
    bool follow = !(request->flags & O_NOFOLLOW);
    AUTO_CLOSE int pin =
        operand_reach(request, &request->first, follow, O_PATH | (request->flags & O_DIRECTORY));
    return pin < 0 ? pin : emulate_in_place(request, pin, follow);
}

static int give_file_system(const struct request *request, int pin)
{
    struct statfs about;
    if (fstatfs(pin, &about) < 0)
        return -errno;
    about.f_flags |= request->first.access == ACCESS_READ ? ST_RDONLY : 0;
    return thread_write(request, request->rest[0], &about, sizeof about);
}

static int give_access(const struct request *request, int pin)
{
    if (syscall(SYS_faccessat2, pin, "", request->mode, AT_EMPTY_PATH | AT_EACCESS) < 0)
        return -errno;
    if (!(request->mode & W_OK) || request->first.access != ACCESS_READ || request->first.entry->is_lower)
        return 0;
    if (!request_may_draft(request))
        return -EROFS;
    request_expect_write(request, pin);
    return 0;
}

static int give_link(const struct request *request, int pin)
{
    AUTO_FREE char *target = operand_read_link(request, &request->first, pin);
    return request_tell_link(request, target);
}

int emulate_look(struct request *request)
{
    enum trapped_action action = request->call->action;
    bool follow = action == TRAP_WATCH ? !(request->rest[0] & IN_DONT_FOLLOW) : request_follows_last(request);
    AUTO_CLOSE int pin =
        operand_reach(request, &request->first, follow, O_PATH | (action == TRAP_CHDIR ? O_DIRECTORY : 0));
    if (pin < 0)
        return pin;
    switch (action) {
    case TRAP_ACCESS:
        return give_access(request, pin);
    case TRAP_READ_LINK:
        return give_link(request, pin);
    case TRAP_GET_ATTRIBUTE:
    case TRAP_LIST_ATTRIBUTES:
        return request_tell_attributes(request, pin);
    case TRAP_STATFS:
        return give_file_system(request, pin);
    case TRAP_CHDIR:
    case TRAP_WATCH:
        return emulate_in_place(request, pin, follow);
    default:
        return request_tell_status(request, pin);
    }
}

int emulate_getcwd(const struct request *request)
{
    AUTO_FREE char *found = operand_start(request, &request->first);
    /* It was removed, and the kernel says so. */
    if (!found)
        return LET_PASS;
    AUTO_FREE char *path = map_name_in_mirror(request->emulation->map, found);
    size_t size = strlen(path) + 1;
    int r = size > request->values[1] ? -ERANGE : thread_write(request, request->values[0], path, size);
    return r < 0 ? r : (int)size;
}
