#include "tools/terminal/overflow_files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/fd.h"
#include "tools/host.h"

/* Commands can write to the folder, so a name may be taken. */
#define NAME_TRIES 8

struct name {
    char text[24];
};

static struct name name_of(unsigned number)
{
    struct name name;
    snprintf(name.text, sizeof name.text, "output-%u.txt", number);
    return name;
}

static void make_room(struct overflow_files *overflow_files)
{
    uint64_t bytes = 0;
    unsigned first_kept = overflow_files->next;
    for (struct stat status;
         first_kept > overflow_files->oldest && overflow_files->next - first_kept < OVERFLOW_FILES_KEPT;
         first_kept--) {
        if (fstatat(overflow_files->folder, name_of(first_kept - 1).text, &status, AT_SYMLINK_NOFOLLOW) == 0)
            bytes += (uint64_t)status.st_size;
        if (bytes > OVERFLOW_FILES_KEPT_BYTES)
            break;
    }
    while (overflow_files->oldest < first_kept)
        unlinkat(overflow_files->folder, name_of(overflow_files->oldest++).text, 0);
}

static int open_overflow_file(struct overflow_file *overflow_file)
{
    struct overflow_files *overflow_files = overflow_file->context;
    int fd = -EEXIST;
    pthread_mutex_lock(&overflow_files->lock);
    make_room(overflow_files);
    for (int tries = 0; fd == -EEXIST && tries < NAME_TRIES; tries++) {
        struct name name = name_of(overflow_files->next++);
        snprintf(overflow_file->path, sizeof overflow_file->path, TOOL_EXCHANGE_FOLDER "/%s", name.text);
        fd = fd_open(overflow_files->folder, name.text, O_WRONLY | O_CREAT | O_EXCL, 0444, 0);
    }
    pthread_mutex_unlock(&overflow_files->lock);
    /* Whatever the umask: commands may run as another user. */
    if (fd >= 0)
        (void)fchmod(fd, 0444);
    return fd;
}

void overflow_files_init(struct overflow_files *overflow_files)
{
    *overflow_files = (struct overflow_files){.folder = -1, .oldest = 1, .next = 1};
    pthread_mutex_init(&overflow_files->lock, NULL);
}

void overflow_files_attach(struct overflow_files *overflow_files, int folder)
{
    pthread_mutex_lock(&overflow_files->lock);
    overflow_files->folder = folder;
    pthread_mutex_unlock(&overflow_files->lock);
}

struct overflow_file overflow_files_offer(struct overflow_files *overflow_files)
{
    return (struct overflow_file){open_overflow_file, overflow_files, OVERFLOW_FILE_BYTES};
}

void overflow_files_free(struct overflow_files *overflow_files)
{
    pthread_mutex_destroy(&overflow_files->lock);
}
