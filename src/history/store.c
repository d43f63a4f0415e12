#include "history/store.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/path.h"

#define FORMAT "stile-history 1"
#define STEP "open the checkpoint store"
#define BLOCK 4096

void store_init(struct store *store, const char *state, uint64_t budget)
{
    *store = (struct store){
        .path = path_join(state, STORE_FOLDER), .budget = budget, .folder = -1, .lock = -1, .objects = -1};
}

static void close_files(struct store *store)
{
    fd_close(&store->folder);
    fd_close(&store->lock);
    fd_close(&store->objects);
}

void store_close(struct store *store)
{
    close_files(store);
    free(TAKE(store->path));
}

static int open_folder(int dir, const char *path)
{
    int fd = fd_open(dir, path, O_RDONLY | O_DIRECTORY, 0, 0);
    if (fd != -ENOENT)
        return fd;
    int r = folder_make(dir, path, 0700);
    return r < 0 ? r : fd_open(dir, path, O_RDONLY | O_DIRECTORY, 0, 0);
}

/* Each process holds a lock on one byte of its own, which the kernel drops when it dies. */
static struct flock owner_byte(uint64_t owner)
{
    return (struct flock){.l_type = F_WRLCK, .l_start = (off_t)(owner >> 2), .l_len = 1};
}

static int open_files(struct store *store)
{
    if (sodium_init() < 0)
        return -EIO;
    if ((store->folder = open_folder(AT_FDCWD, store->path)) < 0)
        return store->folder;
    if ((store->objects = open_folder(store->folder, "objects")) < 0)
        return store->objects;
    if ((store->lock = fd_open(store->folder, "lock", O_RDWR | O_CREAT | O_NOFOLLOW, 0600, 0)) < 0)
        return store->lock;
    randombytes_buf(&store->owner, sizeof store->owner);
    struct flock byte = owner_byte(store->owner);
    return fcntl(store->lock, F_OFD_SETLK, &byte) < 0 ? -errno : 0;
}

static void note_boot(struct store *store)
{
    AUTO_BUF struct buf boot = {0};
    struct store_header *header = &store->header;
    if (file_read(AT_FDCWD, "/proc/sys/kernel/random/boot_id", sizeof header->boot, &boot) < 0 ||
        memcmp(header->boot, buf_text(&boot), boot.length) == 0)
        return;
    memcpy(header->boot, boot.data, boot.length);
    store->rebooted = store->miscounted = true;
}

static int read_header(struct store *store, struct error *error)
{
    store->saved = (struct store_header){0};
    if (pread(store->lock, &store->saved, sizeof store->saved, 0) < 0)
        return error_system(error, STEP, "%s/lock", store->path);
    store->header = store->saved;
    if (!store->header.format[0]) {
        store->header = (struct store_header){.format = FORMAT};
        randombytes_buf(&store->header.generation, sizeof store->header.generation);
    }
    if (memcmp(store->header.format, FORMAT, sizeof FORMAT) != 0) {
        (void)error_set(error, EPROTO, STEP, "%s is damaged, or has the format of another version of stile",
                        store->path);
        return error_remedy(error, "Use that version, or delete the folder to start a new history");
    }
    store->miscounted |= store->header.counting;
    return 0;
}

int store_lock(struct store *store, struct error *error)
{
    struct stat status;
    /* Deleting the folder is the way to clear a history, even during a session. */
    if (store->lock >= 0 && (fstat(store->lock, &status) < 0 || !status.st_nlink))
        close_files(store);
    bool fresh = store->lock < 0;
    int r = fresh ? open_files(store) : 0;
    if (r == 0 && TEMP_FAILURE_RETRY(flock(store->lock, LOCK_EX)) < 0)
        r = -errno;
    if (r < 0)
        r = error_from(error, r, STEP, "%s", store->path);
    else
        r = read_header(store, error);
    if (r == 0 && fresh)
        note_boot(store);
    if (r == 0 && !store->saved.format[0] && (r = store_save(store)) < 0)
        r = error_from(error, r, STEP, "%s", store->path);
    if (r < 0)
        close_files(store);
    return r;
}

void store_unlock(struct store *store)
{
    store->header.counting = store->miscounted;
    /* Should this fail, the header on disk still says that it needs counting. */
    if (store_save(store) < 0)
        store->miscounted = true;
    flock(store->lock, LOCK_UN);
}

int store_save(struct store *store)
{
    if (memcmp(&store->header, &store->saved, sizeof store->header) == 0)
        return 0;
    ssize_t written = pwrite(store->lock, &store->header, sizeof store->header, 0);
    if (written != sizeof store->header)
        return written < 0 ? -errno : -ENOSPC;
    store->saved = store->header;
    return 0;
}

uint64_t store_footprint(uint64_t size)
{
    return (size + BLOCK - 1) / BLOCK * BLOCK;
}

int store_count(struct store *store, uint64_t size)
{
    store->header.used += store_footprint(size);
    store->header.counting = true;
    return store->saved.counting ? 0 : store_save(store);
}

bool store_owner_lives(const struct store *store, uint64_t owner)
{
    struct flock byte = owner_byte(owner);
    return owner == store->owner || fcntl(store->lock, F_OFD_GETLK, &byte) < 0 || byte.l_type != F_UNLCK;
}
