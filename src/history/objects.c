#include "history/objects.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <sodium.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "base/fd.h"
#include "base/file.h"

/* Files below this size are read once and written; larger ones are cloned where the file system can. */
#define CHUNK (32 * KIB)
#define DRAFT "draft"

struct object_name object_name(const struct version *version)
{
    struct object_name name;
    sodium_bin2hex(name.text + 1, sizeof name.text - 1, version->hash, HASH_SIZE);
    memmove(name.text, name.text + 1, 2);
    name.text[2] = '/';
    return name;
}

bool object_exists(const struct store *store, const struct version *version)
{
    struct stat status;
    struct object_name name = object_name(version);
    return fstatat(store->objects, name.text, &status, 0) == 0 && (uint64_t)status.st_size == version->size;
}

/* Sets the hash and size from the file's first bytes, up to the version's size. */
static int hash_file(int fd, struct version *version)
{
    crypto_generichash_state state;
    unsigned char chunk[CHUNK];
    uint64_t done = 0;
    crypto_generichash_init(&state, NULL, 0, HASH_SIZE);
    while (done < version->size) {
        uint64_t left = version->size - done;
        ssize_t got = TEMP_FAILURE_RETRY(pread(fd, chunk, left < CHUNK ? left : CHUNK, (off_t)done));
        if (got < 0)
            return -errno;
        if (got == 0)
            break;
        crypto_generichash_update(&state, chunk, (size_t)got);
        done += (uint64_t)got;
    }
    crypto_generichash_final(&state, version->hash, HASH_SIZE);
    version->size = done;
    return 0;
}

/* Copies at most `size` bytes into an empty file. */
static int copy_file(struct store *store, int from, int to, uint64_t size)
{
    if (size >= CHUNK && !store->no_clones) {
        if (ioctl(to, FICLONE, from) == 0)
            return ftruncate(to, (off_t)size) < 0 ? -errno : 0;
        store->no_clones = errno == EOPNOTSUPP;
    }
    for (off_t done = 0; (uint64_t)done < size;) {
        ssize_t sent = TEMP_FAILURE_RETRY(sendfile(to, from, &done, size - (uint64_t)done));
        if (sent <= 0)
            return sent < 0 ? -errno : 0;
    }
    return 0;
}

static int reserve(struct store *store, uint64_t size)
{
    return store->header.used + store_footprint(size) > store->budget ? -EDQUOT : store_count(store, size);
}

static void make_fan_folder(const struct store *store, struct object_name name)
{
    name.text[2] = '\0';
    mkdirat(store->objects, name.text, 0700);
}

/* Needs no draft: a file that a kill cut short has the wrong size, and so does not count as existing. */
static int write_object(const struct store *store, const void *bytes, const struct version *version)
{
    struct object_name name = object_name(version);
    AUTO_CLOSE int fd = fd_open(store->objects, name.text, O_WRONLY | O_CREAT | O_TRUNC, 0600, 0);
    if (fd == -ENOENT) {
        make_fan_folder(store, name);
        fd = fd_open(store->objects, name.text, O_WRONLY | O_CREAT | O_TRUNC, 0600, 0);
    }
    int r = fd < 0 ? fd : fd_write_all(fd, bytes, version->size);
    if (r < 0)
        unlinkat(store->objects, name.text, 0);
    return r;
}

int object_put_bytes(struct store *store, const void *bytes, size_t length, struct version *version)
{
    crypto_generichash(version->hash, HASH_SIZE, bytes, length, NULL, 0);
    version->size = length;
    if (!object_exists(store, version)) {
        int r = reserve(store, length);
        if (r < 0)
            return r;
        if ((r = write_object(store, bytes, version)) < 0) {
            store->miscounted = true;
            return r;
        }
    }
    version->flags |= VERSION_KEPT;
    return 0;
}

/* The copy is hashed anew, since the file may have changed after it was first read. */
static int copy_object(struct store *store, int fd, struct version *version)
{
    AUTO_CLOSE int draft = fd_open(store->objects, DRAFT, O_RDWR | O_CREAT | O_TRUNC, 0600, 0);
    int r = draft < 0 ? draft : copy_file(store, fd, draft, version->size);
    if (r == 0)
        r = hash_file(draft, version);
    if (r == 0) {
        struct object_name name = object_name(version);
        make_fan_folder(store, name);
        r = renameat(store->objects, DRAFT, store->objects, name.text) < 0 ? -errno : 0;
    }
    if (r < 0) {
        unlinkat(store->objects, DRAFT, 0);
        store->miscounted = true;
    }
    return r;
}

int object_put_file(struct store *store, int fd, struct version *version)
{
    if (version->size < CHUNK) {
        char bytes[CHUNK];
        ssize_t got = TEMP_FAILURE_RETRY(pread(fd, bytes, version->size, 0));
        return got < 0 ? -errno : object_put_bytes(store, bytes, (size_t)got, version);
    }
    if (version->size > store->budget)
        return -EDQUOT;
    int r = hash_file(fd, version);
    if (r == 0 && !object_exists(store, version) && (r = reserve(store, version->size)) == 0)
        r = copy_object(store, fd, version);
    if (r == 0)
        version->flags |= VERSION_KEPT;
    return r;
}

static int open_object(const struct store *store, const struct version *version)
{
    struct object_name name = object_name(version);
    return fd_open(store->objects, name.text, O_RDONLY, 0, 0);
}

int object_verify(const struct store *store, const struct version *version)
{
    struct version found = *version;
    AUTO_CLOSE int fd = open_object(store, version);
    int r = fd < 0 ? fd : hash_file(fd, &found);
    return r < 0 ? r : memcmp(found.hash, version->hash, HASH_SIZE) != 0 ? -EBADMSG : 0;
}

int object_read(const struct store *store, const struct version *version, size_t limit, struct buf *into)
{
    AUTO_CLOSE int fd = open_object(store, version);
    return fd < 0 ? fd : fd_read_all(fd, limit, into);
}

int object_copy(struct store *store, const struct version *version, int fd)
{
    AUTO_CLOSE int object = open_object(store, version);
    return object < 0 ? object : copy_file(store, object, fd, version->size);
}
