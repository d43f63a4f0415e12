/* Without privileges, fanotify names a file only by a handle that cannot be opened. The common file systems
 * put the inode number's low 32 bits in one of the handle's words, so each word is taken for an inode number:
 * a wrong guess costs one look at a file. Whether a file system does so is checked on one of its folders. */
#include "history/written.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/fanotify.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"

#define EVENTS (FAN_MODIFY | FAN_CLOSE_WRITE | FAN_ATTRIB | FAN_EVENT_ON_CHILD)
/* A job can make events as fast as they are read. */
#define NUMBERS_MAX (2 * MIB)
#define WORD sizeof(uint32_t)

void written_start(struct written *written)
{
    written->fd = fanotify_init(FAN_CLASS_NOTIF | FAN_REPORT_FID | FAN_CLOEXEC | FAN_NONBLOCK, O_RDONLY);
}

void written_stop(struct written *written)
{
    fd_close(&written->fd);
    buf_free(&written->numbers[0]);
    buf_free(&written->numbers[1]);
}

/* On an overlay, a folder's inode number says nothing of how those of files relate to their handles. */
static bool handles_hold_inodes(int folder)
{
    AUTO_FREE struct file_handle *handle = xalloc(sizeof *handle + MAX_HANDLE_SZ);
    struct stat status;
    struct statfs system;
    int mount;
    handle->handle_bytes = MAX_HANDLE_SZ;
    if (fstat(folder, &status) < 0 || fstatfs(folder, &system) < 0 ||
        system.f_type == OVERLAYFS_SUPER_MAGIC ||
        name_to_handle_at(folder, "", handle, &mount, AT_EMPTY_PATH) < 0)
        return false;
    uint32_t inode = (uint32_t)status.st_ino;
    for (size_t at = 0; at + WORD <= handle->handle_bytes; at += WORD)
        if (memcmp(handle->f_handle + at, &inode, WORD) == 0)
            return true;
    return false;
}

void written_add(struct written *written, int folder, bool new_device)
{
    if (written->fd >= 0 && ((new_device && !handles_hold_inodes(folder)) ||
                             fanotify_mark(written->fd, FAN_MARK_ADD, EVENTS, folder, NULL) < 0))
        written_stop(written);
}

/* Returns the event's length, or 0 if it does not name a file. Events are not aligned for their own type. */
static size_t take_event(struct buf *numbers, const char *bytes, size_t length)
{
    struct fanotify_event_metadata event;
    struct file_handle handle;
    size_t start = sizeof event + sizeof(struct fanotify_event_info_fid);
    if (length < start + sizeof handle)
        return 0;
    memcpy(&event, bytes, sizeof event);
    memcpy(&handle, bytes + start, sizeof handle);
    start += sizeof handle;
    if ((event.mask & FAN_Q_OVERFLOW) || event.metadata_len != sizeof event || event.event_len > length ||
        !handle.handle_bytes || start + handle.handle_bytes > event.event_len)
        return 0;
    buf_add(numbers, bytes + start, handle.handle_bytes / WORD * WORD);
    return event.event_len;
}

void written_collect(struct written *written)
{
    char events[8192];
    buf_free(&written->numbers[1]);
    written->numbers[1] = written->numbers[0];
    written->numbers[0] = (struct buf){0};
    written->lost[1] = written->lost[0];
    written->lost[0] = false;
    while (written->fd >= 0 && written->numbers[0].length < NUMBERS_MAX) {
        ssize_t got = read(written->fd, events, sizeof events);
        if (got <= 0) {
            written->lost[0] |= got == 0 || errno != EAGAIN;
            return;
        }
        size_t at = 0;
        for (size_t taken = 1; taken && at < (size_t)got; at += taken)
            taken = take_event(&written->numbers[0], events + at, (size_t)got - at);
        written->lost[0] |= at < (size_t)got;
    }
    written->lost[0] = true;
}

static int compare_numbers(const void *left, const void *right)
{
    uint32_t one = *(const uint32_t *)left, other = *(const uint32_t *)right;
    return (one > other) - (one < other);
}

bool written_is_complete(struct written *written)
{
    for (size_t i = 0; i < COUNT(written->numbers); i++)
        if (written->numbers[i].length)
            qsort(written->numbers[i].data, written->numbers[i].length / WORD, WORD, compare_numbers);
    return written->fd >= 0 && !written->lost[0] && !written->lost[1];
}

bool written_includes(const struct written *written, uint64_t inode)
{
    uint32_t number = (uint32_t)inode;
    for (size_t i = 0; i < COUNT(written->numbers); i++)
        if (written->numbers[i].length && bsearch(&number, written->numbers[i].data,
                                                  written->numbers[i].length / WORD, WORD, compare_numbers))
            return true;
    return false;
}
