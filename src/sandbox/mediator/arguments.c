#include "sandbox/mediator/request.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/fd.h"

/* No page is smaller, and a string may end just before one that is not mapped. */
#define PIECE 4096

static bool read_memory(pid_t thread, uint64_t address, void *into, size_t length)
{
    struct iovec local = {into, length}, remote = {(void *)(uintptr_t)address, length};
    return process_vm_readv(thread, &local, 1, &remote, 1, 0) == (ssize_t)length;
}

static bool read_path(pid_t thread, uint64_t address, char path[static PATH_MAX])
{
    /* Most are short. */
    for (size_t have = 0, wanted = 256; have < PATH_MAX; wanted = PATH_MAX - have) {
        size_t in_page = PIECE - (address + have) % PIECE, length = wanted < in_page ? wanted : in_page;
        if (!read_memory(thread, address + have, path + have, length))
            return false;
        if (memchr(path + have, '\0', length))
            return true;
        have += length;
    }
    return false;
}

static bool read_how(uint64_t address, uint64_t size, struct request *request)
{
    struct open_how how;
    if (size != sizeof how || !read_memory(request->thread, address, &how, sizeof how) || how.flags > INT_MAX)
        return false;
    request->flags = (int)how.flags;
    request->mode = (mode_t)how.mode;
    request->resolve = how.resolve;
    return true;
}

static bool read_argument(struct request *request, char letter, const uint64_t *value, bool narrow)
{
    switch (letter) {
    case 'd':
    case 'D':
        (letter == 'd' ? &request->first : &request->second)->dir = (int)*value;
        return true;
    case 'p':
    case 'P':
        request->has_second |= letter == 'P';
        return read_path(request->thread, *value,
                         (letter == 'p' ? &request->first : &request->second)->written);
    case 't':
        return read_path(request->thread, *value, request->target);
    case 'f':
        request->flags = (int)*value;
        return true;
    case 'm':
        request->mode = (uint16_t)*value;
        return true;
    case 'l':
        request->length = narrow ? (int32_t)*value : (int64_t)*value;
        return true;
    case 'h':
        request->length = (int64_t)(*value << 32 | (uint32_t)request->length);
        return true;
    case 'o':
        return read_how(value[0], value[1], request);
    default:
        return true;
    }
}

int request_read(const struct seccomp_notif *notification, struct request *request)
{
    bool narrow = !(notification->data.arch & __AUDIT_ARCH_64BIT);
    uint64_t values[COUNT(notification->data.args)];
    for (size_t i = 0; i < COUNT(values); i++)
        values[i] = narrow ? (uint32_t)notification->data.args[i] : notification->data.args[i];
    request->flags = request->call->flags;
    for (size_t i = 0; request->call->arguments[i]; i++)
        if (!read_argument(request, request->call->arguments[i], &values[i], narrow))
            return LET_PASS;
    return 0;
}

bool request_writes(const struct request *request)
{
    enum trapped_action action = request->call->action;
    return action <= TRAP_OPEN_HOW ? request->flags & (O_WRONLY | O_RDWR | O_CREAT | O_TRUNC)
                                   : action < TRAP_LOOK;
}

int request_read_umask(pid_t thread, mode_t *mask)
{
    char path[32], text[256] = "";
    snprintf(path, sizeof path, "/proc/%d/status", thread);
    AUTO_CLOSE int fd = fd_open(AT_FDCWD, path, O_RDONLY, 0, 0);
    /* The line before it, the program's name, has its line breaks escaped. */
    const char *line = fd >= 0 && read(fd, text, sizeof text - 1) > 0 ? strstr(text, "\nUmask:") : NULL;
    if (!line)
        return -ESRCH;
    *mask = (mode_t)strtoul(line + strlen("\nUmask:"), NULL, 8);
    return 0;
}
