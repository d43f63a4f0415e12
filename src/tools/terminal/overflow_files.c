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

static void make_room(struct spills *spills)
{
    uint64_t bytes = 0;
    unsigned first_kept = spills->next;
    for (struct stat status; first_kept > spills->oldest && spills->next - first_kept < SPILLS_KEPT;
         first_kept--) {
        if (fstatat(spills->folder, name_of(first_kept - 1).text, &status, AT_SYMLINK_NOFOLLOW) == 0)
            bytes += (uint64_t)status.st_size;
        if (bytes > SPILLS_KEPT_BYTES)
            break;
    }
    while (spills->oldest < first_kept)
        unlinkat(spills->folder, name_of(spills->oldest++).text, 0);
}

static int open_spill(struct spill *spill)
{
    struct spills *spills = spill->context;
    int fd = -EEXIST;
    pthread_mutex_lock(&spills->lock);
    make_room(spills);
    for (int tries = 0; fd == -EEXIST && tries < NAME_TRIES; tries++) {
        struct name name = name_of(spills->next++);
        snprintf(spill->path, sizeof spill->path, TOOL_EXCHANGE_FOLDER "/%s", name.text);
        fd = fd_open(spills->folder, name.text, O_WRONLY | O_CREAT | O_EXCL, 0444, 0);
    }
    pthread_mutex_unlock(&spills->lock);
    /* Whatever the umask: commands may run as another user. */
    if (fd >= 0)
        (void)fchmod(fd, 0444);
    return fd;
}

void spills_init(struct spills *spills)
{
    *spills = (struct spills){.folder = -1, .oldest = 1, .next = 1};
    pthread_mutex_init(&spills->lock, NULL);
}

void spills_attach(struct spills *spills, int folder)
{
    pthread_mutex_lock(&spills->lock);
    spills->folder = folder;
    pthread_mutex_unlock(&spills->lock);
}

struct spill spills_offer(struct spills *spills)
{
    return (struct spill){open_spill, spills, SPILL_BYTES};
}

void spills_free(struct spills *spills)
{
    pthread_mutex_destroy(&spills->lock);
}
