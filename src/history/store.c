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

#define FORMAT "stile-history 2"
#define FORMAT_1 "stile-history 1"
#define STEP "open the checkpoint store"
#define BLOCK 4096

void store_init(struct store *store, const char *state, uint64_t budget)
{
    *store = (struct store){.path = path_join(state, STORE_FOLDER),
                            .budget = budget,
                            .folder = -1,
                            .lock = -1,
                            .packs = PACKS_EMPTY};
}

static void close_files(struct store *store)
{
    fd_close(&store->folder);
    fd_close(&store->lock);
    packs_unload(&store->packs);
    store->saved = (struct store_header){0};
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
    if ((store->lock = fd_open(store->folder, "lock", O_RDWR | O_CREAT | O_NOFOLLOW, 0600, 0)) < 0)
        return store->lock;
    randombytes_buf(&store->owner, sizeof store->owner);
    struct flock byte = owner_byte(store->owner);
    return fcntl(store->lock, F_OFD_SETLK, &byte) < 0 ? -errno : 0;
}

/* The header may have lost its last writes, and a number must not be given out twice. */
static void find_last_record(struct store *store)
{
    AUTO_DIR DIR *folder = folder_open(store->folder, RECORDS_FOLDER);
    for (const struct dirent *entry; folder && (entry = folder_next(folder));) {
        uint64_t number = strtoull(entry->d_name, NULL, 10);
        if (number > store->header.sequence && number < INT64_MAX)
            store->header.sequence = number;
    }
}

static void note_boot(struct store *store)
{
    AUTO_BUF struct buf boot = {0};
    struct store_header *header = &store->header;
    if (file_read(AT_FDCWD, "/proc/sys/kernel/random/boot_id", sizeof header->boot, &boot) < 0 ||
        memcmp(header->boot, buf_text(&boot), boot.length) == 0)
        return;
    memcpy(header->boot, boot.data, boot.length);
    find_last_record(store);
    store->miscounted |= header->sequence || faccessat(store->folder, PACKS_FOLDER, F_OK, 0) == 0;
    header->unsynced |= header->phase != JOURNAL_NONE;
    header->power_cut |= header->unsynced;
    /* A power cut can keep a file's size and times and lose its bytes, so the seal proves nothing. */
    header->seal += header->unsynced;
    header->unsynced = false;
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
    if (memcmp(store->header.format, FORMAT_1, sizeof FORMAT_1) == 0) {
        memcpy(store->header.format, FORMAT, sizeof FORMAT);
        store->header.upgrading = true;
    }
    if (memcmp(store->header.format, FORMAT, sizeof FORMAT) != 0) {
        (void)error_set(error, EPROTO, STEP, "%s is damaged, or has the format of another version of stile",
                        store->path);
        return error_remedy(error, "Use that version, or delete the folder to start a new history");
    }
    store->miscounted |= store->header.counting;
    /* A process that was killed may have added to the packs without changing the seal. */
    if (store->header.counting)
        packs_unload(&store->packs);
    return 0;
}

bool store_is_open(const struct store *store)
{
    AUTO_FREE char *path = path_join(store->path, "lock");
    struct stat held, named;
    return store->lock >= 0 && fstat(store->lock, &held) == 0 && stat(path, &named) == 0 &&
           held.st_ino == named.st_ino && held.st_dev == named.st_dev;
}

/* Deleting the folder is the way to clear a history, even while others use it or wait for it. */
static int lock_current_files(struct store *store, struct wait *wait, struct error *error)
{
    for (;;) {
        int r = store->lock < 0 ? open_files(store) : 0;
        if (r < 0) {
            close_files(store);
            return error_from(error, r, STEP, "%s", store->path);
        }
        if ((r = wait_for_flock(wait, store->lock, error)) < 0 || store_is_open(store))
            return r;
        close_files(store);
        if ((r = wait_check(wait, true, error)) < 0)
            return r;
    }
}

int store_lock(struct store *store, struct wait *wait, struct error *error)
{
    /* After a wait that failed, the files stay open: this process's other calls are still running. */
    int r = lock_current_files(store, wait, error);
    if (r < 0)
        return r;
    bool first = !store->saved.format[0];
    r = read_header(store, error);
    if (r == 0 && (first || !store->saved.boot[0]))
        note_boot(store);
    /* An older stile must find the new format before anything else is changed. */
    if (r == 0 && memcmp(store->saved.format, FORMAT, sizeof FORMAT) != 0 &&
        (r = store->header.upgrading ? store_save_synced(store) : store_save(store)) < 0)
        r = error_from(error, r, STEP, "%s", store->path);
    if (r < 0)
        close_files(store);
    return r;
}

void store_unlock(struct store *store)
{
    store->miscounted |= packs_commit(store) < 0;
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

int store_sync_fd(int fd)
{
    /* EINVAL: this file system has no way to do it. */
    return fsync(fd) < 0 && errno != EINVAL ? -errno : 0;
}

int store_sync_file(int dir, const char *name)
{
    AUTO_CLOSE int fd = fd_open(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY, 0, 0);
    return fd >= 0 ? store_sync_fd(fd) : fd == -ENOENT ? 0 : fd;
}

int store_save_synced(struct store *store)
{
    int r = store_save(store);
    return r < 0 ? r : store_sync_fd(store->lock);
}

bool store_has_room(const struct store *store, uint64_t bytes)
{
    return store->header.used + store->reserved + bytes <= store->budget;
}

uint64_t store_footprint(uint64_t size)
{
    return (size + BLOCK - 1) / BLOCK * BLOCK;
}

int store_count(struct store *store, uint64_t bytes)
{
    store->header.used += bytes;
    store->header.counting = true;
    return store->saved.counting ? 0 : store_save(store);
}

bool store_owner_lives(const struct store *store, uint64_t owner)
{
    struct flock byte = owner_byte(owner);
    return owner == store->owner || fcntl(store->lock, F_OFD_GETLK, &byte) < 0 || byte.l_type != F_UNLCK;
}
