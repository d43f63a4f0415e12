/* /proc as a command may have it: the folders of its own processes, and what anyone may read of the rest. The
 * mediator is not under Landlock, so nothing but this keeps it from opening another process's memory. */
#include "sandbox/emulation/state.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/lineage.h"
#include "base/path.h"
#include "base/text.h"

#define MAPS_LIMIT (16 * MIB)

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

/* Returns whether any path differs. Only a line's last field can have a slash. */
static bool name_mappings(struct map *map, const char *text, struct buf *named)
{
    bool differs = false;
    while (*text) {
        size_t start = strcspn(text, "/\n"), end = strcspn(text, "\n");
        AUTO_FREE char *real = xstrndup(text + start, end - start);
        AUTO_FREE char *shown = real[0] ? map_name(map, real) : xstrdup("");
        differs |= !text_equal(shown, real);
        buf_format(named, "%.*s%s\n", (int)start, text, shown);
        text += end + (text[end] == '\n');
    }
    return differs;
}

int proc_name_mappings(struct request *request)
{
    static const char *const lists[] = {"/proc/[0-9]*/maps", NULL};
    AUTO_BUF struct buf text = {0}, named = {0};
    if (!request->first.entry || request->first.entry->kind != MAP_PROC ||
        !text_matches_any(request->first.path, lists))
        return 0;
    if (fd_read_all(request->opened, MAPS_LIMIT, &text) < 0 ||
        !name_mappings(request->emulation->map, buf_text(&text), &named))
        return lseek(request->opened, 0, SEEK_SET) < 0 ? -errno : 0;
    AUTO_CLOSE int copy = memfd_create("maps", MFD_CLOEXEC);
    int r = copy < 0 ? -errno : fd_write_all(copy, named.data, named.length);
    fd_close(&request->opened);
    int reader = r < 0 ? r : fd_open(AT_FDCWD, path_of_fd(copy).text, O_RDONLY, 0, 0);
    request->opened = reader < 0 ? -1 : reader;
    return reader < 0 ? reader : 0;
}
