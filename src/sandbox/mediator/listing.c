/* Corrects the listing of a folder that has an added or removed file.
 *
 * Only the command's own descriptor could be moved on, and containers refuse to copy that. So the folder is
 * opened anew in the view, read from the same position, and put in that descriptor's place. */
#include "sandbox/mediator/request.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/path.h"
#include "base/text.h"

#define BATCH_MAX (64 * KIB)
#define HEADER_SIZE offsetof(struct dirent64, d_name)

struct batch {
    struct strv left_out; /* names */
    struct buf added;     /* entries */
};

static void batch_free(struct batch *batch)
{
    strv_free(&batch->left_out);
    buf_free(&batch->added);
}

static void add_entry(struct buf *entries, const char *name, const char *copy)
{
    struct stat status;
    if (lstat(copy, &status) < 0 || strlen(name) > NAME_MAX)
        return;
    struct dirent64 entry = {.d_ino = status.st_ino,
                             .d_reclen = (unsigned short)roundup(HEADER_SIZE + strlen(name) + 1, 8),
                             .d_type = IFTODT(status.st_mode)};
    /* Its padding is sent too. */
    char bytes[sizeof entry] = {0};
    memcpy(bytes, &entry, HEADER_SIZE);
    stpcpy(bytes + HEADER_SIZE, name);
    buf_add(entries, bytes, entry.d_reclen);
}

static void plan_batch(const struct request *request, const char *folder, struct batch *batch)
{
    const struct corrections *corrections = request->settings->corrections;
    STRV_FOREACH (path, &corrections->removed)
        if (path_is_child(path, folder))
            strv_add(&batch->left_out, path_name(path));
    for (size_t i = 0; i < corrections->added.count; i++) {
        const char *path = corrections->added.items[i];
        if (!path_is_child(path, folder))
            continue;
        /* The host may have something of another kind there. */
        strv_add(&batch->left_out, path_name(path));
        rights_restore(request->rights);
        add_entry(&batch->added, path_name(path), corrections->copies.items[i]);
    }
}

static bool read_descriptor(const struct request *request, off_t *position, unsigned long *flags)
{
    AUTO_BUF struct buf text = {0};
    AUTO_FREE char *name = xformat("fdinfo/%d", request->first.dir);
    const char *first = file_read(thread_folder(request), name, 64 * KIB, &text) == 0
                            ? text_after(buf_text(&text), "pos:")
                            : NULL;
    const char *second = first ? strstr(first, "\nflags:") : NULL;
    if (!second)
        return false;
    *position = strtoll(first, NULL, 10);
    *flags = strtoul(second + strlen("\nflags:"), NULL, 8);
    return !(*flags & O_PATH);
}

/* Adds the next entries that stay. None means the end of the folder. */
static int read_entries(int folder, size_t room, const struct strv *left_out, struct buf *entries)
{
    AUTO_FREE char *bytes = xalloc(room);
    for (ssize_t got = 1; got && !entries->length;) {
        if ((got = getdents64(folder, bytes, room)) < 0)
            return -errno;
        for (ssize_t at = 0; at < got;) {
            const struct dirent64 *entry = (const void *)(bytes + at);
            if (!strv_has(left_out, entry->d_name))
                buf_add(entries, entry, entry->d_reclen);
            at += entry->d_reclen;
        }
    }
    return 0;
}

/* `next` is the position after them. */
static void append_added(struct buf *entries, const struct buf *added, off_t next)
{
    for (size_t at = 0; at < added->length;) {
        struct dirent64 *entry = (void *)(added->data + at);
        entry->d_off = next;
        buf_add(entries, entry, entry->d_reclen);
        at += entry->d_reclen;
    }
}

int request_correct_listing(const struct request *request)
{
    const struct corrections *corrections = request->settings->corrections;
    AUTO(batch_free) struct batch batch = {0};
    AUTO_BUF struct buf entries = {0};
    size_t room = MIN((unsigned)request->rest[1], BATCH_MAX);
    off_t position;
    unsigned long flags;
    if (!corrections->added.count && !corrections->removed.count)
        return LET_PASS;
    AUTO_FREE char *shown = operand_start(request, &request->first);
    AUTO_FREE char *path = shown ? operand_unmirror(request, xstrdup(shown)) : NULL;
    if (path)
        plan_batch(request, path, &batch);
    if (!batch.left_out.count || rights_lower(request->rights) < 0 ||
        !read_descriptor(request, &position, &flags))
        return LET_PASS;
    /* The added ones come with the first batch, which also has ".". */
    if (position)
        buf_truncate(&batch.added, 0);
    AUTO_CLOSE int folder = root_open(request->settings->root, shown, O_RDONLY | O_DIRECTORY);
    if (folder < 0 || batch.added.length >= room || lseek(folder, position, SEEK_SET) < 0 ||
        read_entries(folder, room - batch.added.length, &batch.left_out, &entries) < 0)
        return LET_PASS;
    append_added(&entries, &batch.added, lseek(folder, 0, SEEK_CUR));
    struct seccomp_notif_addfd replacement = {request->id, SECCOMP_ADDFD_FLAG_SETFD, (uint32_t)folder,
                                              (uint32_t)request->first.dir, (uint32_t)(flags & O_CLOEXEC)};
    if (thread_write(request, request->rest[0], buf_text(&entries), entries.length) < 0 ||
        ioctl(request->listener, SECCOMP_IOCTL_NOTIF_ADDFD, &replacement) < 0)
        return LET_PASS;
    return (int)entries.length;
}
