#include "sandbox/mediator/request.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/openat2.h>
#include <string.h>
#include <unistd.h>

#include "sandbox/emulation/state.h"

/* No page is smaller, and a string may end just before one that is not mapped. */
#define PIECE 4096

static int read_path(struct request *request, uint64_t address, char path[static PATH_MAX])
{
    /* Most are short. */
    for (size_t have = 0, wanted = 256; have < PATH_MAX; wanted = PATH_MAX - have) {
        size_t in_page = PIECE - (address + have) % PIECE, length = wanted < in_page ? wanted : in_page;
        int r = thread_read_argument(request, address + have, path + have, length);
        if (r < 0 || memchr(path + have, '\0', length))
            return r;
        have += length;
    }
    return -ENAMETOOLONG;
}

static int read_how(uint64_t address, uint64_t size, struct request *request)
{
    struct open_how how;
    if (size != sizeof how || thread_read_argument(request, address, &how, sizeof how) < 0 ||
        how.flags > INT_MAX)
        return -EINVAL;
    request->flags = (int)how.flags;
    request->mode = (mode_t)how.mode;
    request->resolve = how.resolve;
    return 0;
}

static int read_argument(struct request *request, char letter, const uint64_t *value, bool narrow)
{
    if (strchr("pqe", letter))
        request->rest = value + 1;
    switch (letter) {
    case 'd':
    case 'D':
        (letter == 'd' ? &request->first : &request->second)->dir = (int)*value;
        return 0;
    case 'e':
        request->first.dir = (int)*value;
        return request->first.dir < 0 ? -EBADF : 0;
    case 'q':
        request->flags |= *value ? 0 : AT_EMPTY_PATH;
        return *value                   ? read_path(request, *value, request->first.written)
               : request->first.dir < 0 ? -EFAULT
                                        : 0;
    case 'p':
    case 'P':
        request->has_second |= letter == 'P';
        return read_path(request, *value, (letter == 'p' ? &request->first : &request->second)->written);
    case 't':
    case 'n':
        return read_path(request, *value, request->target);
    case 'f':
        request->flags |= (int)*value;
        return 0;
    case 'm':
        request->mode = (uint16_t)*value;
        return 0;
    case 'l':
        request->length = narrow ? (int32_t)*value : (int64_t)*value;
        return 0;
    case 'h':
        request->length = (int64_t)(*value << 32 | (uint32_t)request->length);
        return 0;
    case 'o':
        return read_how(value[0], value[1], request);
    default:
        return 0;
    }
}

int request_read(const struct seccomp_notif *notification, struct request *request)
{
    bool narrow = !(notification->data.arch & __AUDIT_ARCH_64BIT);
    int r = 0;
    for (size_t i = 0; i < COUNT(request->values); i++)
        request->values[i] = narrow ? (uint32_t)notification->data.args[i] : notification->data.args[i];
    request->flags = request->call->flags;
    request->code = notification->data.instruction_pointer;
    for (size_t i = 0; r == 0 && request->call->arguments[i]; i++)
        r = read_argument(request, request->call->arguments[i], &request->values[i], narrow);
    return r < 0 && !request->emulation ? LET_PASS : r;
}

bool request_writes(const struct request *request)
{
    enum trapped_action action = request->call->action;
    return action <= TRAP_OPEN_HOW
               ? request->flags & (O_WRONLY | O_RDWR | O_CREAT | O_TRUNC) && !(request->flags & O_PATH)
               : action < TRAP_LOOK;
}

bool request_makes_unnamed(const struct request *request)
{
    return request->call->action <= TRAP_OPEN_HOW && (request->flags & O_TMPFILE) == O_TMPFILE;
}

bool request_creates(const struct request *request, const struct operand *operand)
{
    enum trapped_action action = request->call->action;
    if (action <= TRAP_OPEN_HOW)
        return request->flags & O_CREAT;
    return operand == &request->second || action == TRAP_MKDIR || action == TRAP_MKNOD ||
           action == TRAP_SYMLINK || action == TRAP_BIND;
}

bool request_names_descriptor(const struct request *request, const struct operand *operand)
{
    enum trapped_action action = request->call->action;
    return operand == &request->first && !operand->written[0] && request->flags & AT_EMPTY_PATH &&
           action > TRAP_OPEN_HOW && action != TRAP_UNLINK && action != TRAP_RENAME;
}

bool request_follows_last(const struct request *request)
{
    switch (request->call->action) {
    case TRAP_OPEN:
    case TRAP_OPEN_HOW:
        return !(request->flags & O_NOFOLLOW) && (request->flags & (O_CREAT | O_EXCL)) != (O_CREAT | O_EXCL);
    case TRAP_MKDIR:
    case TRAP_MKNOD:
    case TRAP_SYMLINK:
    case TRAP_UNLINK:
    case TRAP_RENAME:
    case TRAP_BIND:
        return false;
    case TRAP_LINK:
        return request->flags & AT_SYMLINK_FOLLOW || request_names_descriptor(request, &request->first);
    default:
        return !(request->flags & AT_SYMLINK_NOFOLLOW) || request_names_descriptor(request, &request->first);
    }
}
