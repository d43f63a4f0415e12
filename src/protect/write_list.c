#include "protect/write_list.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/nofollow.h"

/* A path that is written again and again is listed again after this many others. */
#define REMEMBERED_MAX 65536

void write_list_init(struct write_list *list, int fd)
{
    *list = (struct write_list){PTHREAD_MUTEX_INITIALIZER, fd, fd < 0 ? 0 : lseek(fd, 0, SEEK_END)};
}

/* With the lock held. A list that has no room is emptied. */
static void append(struct write_list *list, const char *bytes, size_t length)
{
    if (fd_write_all(list->fd, bytes, length) < 0 && ftruncate(list->fd, 0) == 0)
        fd_close(&list->fd);
}

void write_list_add(struct write_list *list, enum write_mark mark, const char *path)
{
    pthread_mutex_lock(&list->lock);
    AUTO_FREE char *record = list->fd < 0 ? NULL : xformat("%c%s", mark, path);
    if (record && !table_get(&list->listed, record)) {
        append(list, record, strlen(record) + 1);
        if (list->listed.count == REMEMBERED_MAX)
            table_free_values(&list->listed);
        table_put(&list->listed, record, record);
        record = NULL;
    }
    pthread_mutex_unlock(&list->lock);
}

void write_list_close(struct write_list *list)
{
    table_free_values(&list->listed);
    fd_close(&list->fd);
}

static int64_t measure(struct write_list *list, bool restart)
{
    if (!list)
        return 0;
    pthread_mutex_lock(&list->lock);
    if (restart)
        table_free_values(&list->listed);
    off_t size = list->fd < 0 ? 0 : lseek(list->fd, 0, SEEK_END) - list->start;
    pthread_mutex_unlock(&list->lock);
    return size;
}

int64_t write_list_size(struct write_list *list)
{
    return measure(list, false);
}

/* The mediator sees a file opened, and not the writes that follow. */
static void relist_open_files(struct write_list *list, int64_t size)
{
    AUTO_FREE char *records = xalloc((size_t)size + 1);
    pthread_mutex_lock(&list->lock);
    ssize_t got = pread(list->fd, records, (size_t)size, list->start);
    pthread_mutex_unlock(&list->lock);
    for (const char *record = records; got > 0 && record < records + got; record += strlen(record) + 1) {
        AUTO_CLOSE int fd = *record == WROTE_PATH ? nofollow_open(AT_FDCWD, record + 1, NULL) : -1;
        if (fd >= 0 && fd_has_writer(fd))
            write_list_add(list, WROTE_PATH, record + 1);
    }
}

int64_t write_list_restart(struct write_list *list)
{
    int64_t size = measure(list, true);
    if (size > 0)
        relist_open_files(list, size);
    return size;
}

void write_list_forget(struct write_list *list, int64_t size)
{
    AUTO_BUF struct buf later = {0};
    if (size <= 0)
        return;
    pthread_mutex_lock(&list->lock);
    if (list->fd >= 0 && lseek(list->fd, list->start + size, SEEK_SET) >= 0 &&
        fd_read_all(list->fd, SIZE_MAX / 8, &later) == 0 && ftruncate(list->fd, list->start) == 0)
        append(list, later.data, later.length);
    pthread_mutex_unlock(&list->lock);
}
