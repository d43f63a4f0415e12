/* Writes the answer to a lookup into the command's memory. */
#include "sandbox/mediator/request.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "base/alloc.h"
#include "base/path.h"

static int give(const struct request *request, long result, uint64_t address, const void *bytes,
                size_t length)
{
    return result < 0 ? -errno : thread_write(request, address, bytes, length);
}

int request_tell_status(const struct request *request, int pin)
{
    const uint64_t *rest = request->rest;
    struct stat status;
    struct statx extended;
    if (request->call->action == TRAP_STAT)
        return give(request, fstat(pin, &status), rest[0], &status, sizeof status);
    return give(
        request,
        statx(pin, "", AT_EMPTY_PATH | (request->flags & AT_STATX_SYNC_TYPE), (unsigned)rest[1], &extended),
        rest[2], &extended, sizeof extended);
}

/* Without a target, errno says why. */
int request_tell_link(const struct request *request, const char *target)
{
    int room = (int)request->rest[1];
    if (room <= 0 || !target)
        return room <= 0 ? -EINVAL : -errno;
    int length = (int)strnlen(target, (size_t)room),
        r = thread_write(request, request->rest[0], target, (size_t)length);
    return r < 0 ? r : length;
}

int request_tell_attributes(const struct request *request, int pin)
{
    bool lists = request->call->action == TRAP_LIST_ATTRIBUTES;
    const uint64_t *rest = request->rest + !lists;
    size_t room = rest[1] < XATTR_SIZE_MAX ? rest[1] : XATTR_SIZE_MAX;
    AUTO_FREE char *bytes = xresize(NULL, room + 1, 1);
    ssize_t length = lists ? listxattr(path_of_fd(pin).text, bytes, room)
                           : getxattr(path_of_fd(pin).text, request->target, bytes, room);
    int r = give(request, length, rest[0], bytes, room ? (size_t)length : 0);
    return r < 0 ? r : (int)length;
}
