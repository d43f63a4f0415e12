/* Half the time of a removal goes to freeing the file, which the kernel does for whoever lets go of it last.
 * So in a streak the mediator keeps each small file open past its removal, and a second thread lets go of it.
 *
 * That is done only on ext4: xfs and btrfs free files later by themselves, and NFS and FUSE would keep an
 * open file under another name. */
#include "sandbox/mediator/request.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/thread.h"

#define FILES_MAX 48
#define SMALL_SIZE (128 * KIB)
/* Waking the thread for each file would cost more than it saves. */
#define GATHER_MICROSECONDS 300

struct removed_files {
    dev_t device; /* of the last file */
    bool is_ext4;
    pthread_t thread;
    bool has_thread;

    pthread_mutex_t lock; /* over what follows */
    pthread_cond_t filled;
    int fds[FILES_MAX];
    size_t count;
    bool is_ending;
};

/* With the lock, which it gives up meanwhile. */
static void close_all(struct removed_files *files)
{
    while (files->count) {
        int fd = files->fds[--files->count];
        pthread_mutex_unlock(&files->lock);
        fd_close(&fd);
        pthread_mutex_lock(&files->lock);
    }
}

static void *work(void *argument)
{
    struct removed_files *files = argument;
    pthread_mutex_lock(&files->lock);
    while (!files->is_ending) {
        close_all(files);
        pthread_mutex_unlock(&files->lock);
        usleep(GATHER_MICROSECONDS);
        pthread_mutex_lock(&files->lock);
        while (!files->count && !files->is_ending)
            pthread_cond_wait(&files->filled, &files->lock);
    }
    pthread_mutex_unlock(&files->lock);
    return NULL;
}

struct removed_files *removed_files_new(void)
{
    struct removed_files *files = xalloc(sizeof *files);
    *files = (struct removed_files){.lock = PTHREAD_MUTEX_INITIALIZER, .filled = PTHREAD_COND_INITIALIZER};
    return files;
}

int removed_files_open(const struct request *request)
{
    struct removed_files *files = request->removed;
    const struct operand *first = &request->first;
    struct stat status;
    struct statfs about;
    AUTO_CLOSE int fd = request->is_in_streak && first->verdict == WRITE_PLAIN
                            ? fd_open(first->parent, first->name, O_PATH | O_NOFOLLOW, 0, RESOLVE_NO_XDEV)
                            : -1;
    if (fd < 0 || fstat(fd, &status) < 0 || status.st_blocks * S_BLKSIZE > (blkcnt_t)SMALL_SIZE)
        return -1;
    if (status.st_dev != files->device)
        files->is_ext4 = fstatfs(fd, &about) == 0 && about.f_type == EXT4_SUPER_MAGIC;
    files->device = status.st_dev;
    if (files->is_ext4 && !files->has_thread) {
        streak_leave_processor(&request->rights->streak);
        files->has_thread = thread_start(&files->thread, NULL, work, files) == 0;
    }
    return files->is_ext4 && files->has_thread ? fd_take(&fd) : -1;
}

void removed_files_add(struct removed_files *files, int *fd)
{
    pthread_mutex_lock(&files->lock);
    if (files->count < FILES_MAX)
        files->fds[files->count++] = fd_take(fd);
    pthread_mutex_unlock(&files->lock);
    pthread_cond_signal(&files->filled);
}

void removed_files_let_go(struct removed_files *files)
{
    pthread_mutex_lock(&files->lock);
    close_all(files);
    pthread_mutex_unlock(&files->lock);
}

void removed_files_free(struct removed_files *files)
{
    pthread_mutex_lock(&files->lock);
    close_all(files);
    files->is_ending = true;
    pthread_cond_signal(&files->filled);
    pthread_mutex_unlock(&files->lock);
    if (files->has_thread)
        pthread_join(files->thread, NULL);
    free(files);
}
