#include "history/packs.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/text.h"
#include "history/codec.h"
#include "history/store.h"

#define KEYS ".keys"
#define BUFFER_MAX (256 * KIB)
/* Freeing room rewrites whole packs, so each is a small part of the budget. */
#define PACK_SIZE_MIN (256 * KIB)
#define PACK_SIZE_MAX (32 * MIB)
#define PACKS_PER_BUDGET 16

struct pack_name {
    char text[32];
};

static struct pack_name pack_name(uint32_t number, const char *ending)
{
    struct pack_name name;
    snprintf(name.text, sizeof name.text, PACKS_FOLDER "/%" PRIu32 "%s", number, ending);
    return name;
}

static uint64_t seal_of(const struct stat *status)
{
    static const unsigned char key[crypto_shorthash_KEYBYTES] = {0};
    struct version file = version_from(status);
    const uint64_t facts[] = {file.inode, file.size, (uint64_t)file.modified, (uint64_t)file.touched};
    uint64_t seal;
    crypto_shorthash((unsigned char *)&seal, (const unsigned char *)facts, sizeof facts, key);
    return seal;
}

uint64_t packs_measure(const struct store *store, uint64_t *bytes)
{
    AUTO_DIR DIR *folder = folder_open(store->folder, PACKS_FOLDER);
    uint64_t seal = 0;
    struct stat status;
    for (const struct dirent *entry; folder && (entry = folder_next(folder));) {
        if (fstatat(dirfd(folder), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0) {
            seal += seal_of(&status);
            *bytes += (uint64_t)status.st_size;
        }
    }
    return seal;
}

static void close_writer(struct pack_writer *writer)
{
    fd_close(&writer->data);
    fd_close(&writer->keys);
    buf_free(&writer->data_buffer);
    buf_free(&writer->keys_buffer);
}

void packs_unload(struct packs *packs)
{
    close_writer(&packs->writer);
    fd_close(&packs->reader);
    catalog_free(&packs->catalog);
    free(packs->items);
    *packs = PACKS_EMPTY;
}

static void add_pack(struct packs *packs, uint32_t number)
{
    packs->items = xresize(packs->items, packs->count + 1, sizeof *packs->items);
    packs->items[packs->count++] = (struct pack){number};
}

static int compare_packs(const void *left, const void *right)
{
    uint32_t one = ((const struct pack *)left)->number, other = ((const struct pack *)right)->number;
    return (one > other) - (one < other);
}

/* A pack is listed if either of its files is there, so that the other can be removed. */
static int list_packs(struct store *store)
{
    AUTO_DIR DIR *folder = folder_open(store->folder, PACKS_FOLDER);
    if (!folder)
        return errno == ENOENT ? 0 : -errno;
    for (const struct dirent *entry; (entry = folder_next(folder));) {
        char *ending;
        unsigned long number = strtoul(entry->d_name, &ending, 10);
        if (!number || number >= INT32_MAX)
            continue;
        struct pack_name data = pack_name((uint32_t)number, "");
        if (!*ending || (text_equal(ending, KEYS) && faccessat(store->folder, data.text, F_OK, 0) < 0))
            add_pack(&store->packs, (uint32_t)number);
    }
    if (store->packs.count)
        qsort(store->packs.items, store->packs.count, sizeof *store->packs.items, compare_packs);
    return 0;
}

static int read_keys(struct store *store, struct pack *pack)
{
    AUTO_BUF struct buf keys = {0};
    struct pack_name name = pack_name(pack->number, KEYS);
    int r = file_read(store->folder, name.text, CODEC_FILE_MAX, &keys);
    pack->keys = keys.length;
    pack->closed =
        !catalog_decode(&store->packs.catalog, pack->number, buf_text(&keys), keys.length, &pack->end);
    return r == -ENOENT || r == -EIO ? 0 : r;
}

int packs_load(struct store *store)
{
    struct packs *packs = &store->packs;
    if (packs->failure || (packs->loaded && packs->seal == store->header.seal))
        return packs->failure;
    packs_unload(packs);
    int r = list_packs(store);
    for (size_t i = 0; i < packs->count && r == 0; i++)
        r = read_keys(store, &packs->items[i]);
    packs->loaded = r == 0;
    packs->seal = store->header.seal;
    return r;
}

static int write_at(int fd, uint64_t offset, const struct buf *bytes)
{
    if (!bytes->length)
        return 0;
    return lseek(fd, (off_t)offset, SEEK_SET) < 0 ? -errno : fd_write_all(fd, bytes->data, bytes->length);
}

/* A key is written only after its content. */
static int flush(struct store *store)
{
    struct pack_writer *writer = &store->packs.writer;
    int r = store->packs.failure;
    if (r == 0)
        r = write_at(writer->data, writer->data_length, &writer->data_buffer);
    if (r == 0)
        r = write_at(writer->keys, writer->keys_length, &writer->keys_buffer);
    if (r == 0) {
        writer->data_length += writer->data_buffer.length;
        writer->keys_length += writer->keys_buffer.length;
    }
    buf_truncate(&writer->data_buffer, 0);
    buf_truncate(&writer->keys_buffer, 0);
    return store->packs.failure = r;
}

/* Cuts off what was written but not accepted. The time is set back, so that a later write changes it even
 * within one tick of the clock. Returns the file's share of the seal, or 0, which breaks the seal. */
static uint64_t finish_file(int fd, uint64_t length)
{
    struct stat status;
    if (fstat(fd, &status) < 0 || ((uint64_t)status.st_size != length && ftruncate(fd, (off_t)length) < 0))
        return 0;
    futimens(fd, (struct timespec[]){{.tv_nsec = UTIME_OMIT}, {status.st_mtim.tv_sec - 2}});
    return fstat(fd, &status) < 0 ? 0 : seal_of(&status);
}

static int finish_pack(struct store *store)
{
    struct pack_writer *writer = &store->packs.writer;
    if (writer->data < 0)
        return store->packs.failure;
    int r = flush(store);
    store->header.seal += finish_file(writer->data, writer->data_length) +
                          finish_file(writer->keys, writer->keys_length) - writer->seal;
    store->packs.seal = store->header.seal;
    close_writer(writer);
    return r;
}

int packs_commit(struct store *store)
{
    int r = finish_pack(store);
    fd_close(&store->packs.reader);
    if (r < 0) {
        /* The index may name what was lost. A broken seal has the next checkpoint look for it. */
        store->header.seal++;
        store->miscounted = true;
        packs_unload(&store->packs);
    }
    return r;
}

static int open_file(const struct store *store, uint32_t number, const char *ending, int flags)
{
    struct pack_name name = pack_name(number, ending);
    return fd_open(store->folder, name.text, flags | O_NOFOLLOW, flags & O_CREAT ? 0600 : 0, 0);
}

/* False if the files are not as the catalog has them. */
static bool reopen_pack(struct store *store, const struct pack *pack)
{
    struct pack_writer *writer = &store->packs.writer;
    struct stat data, keys;
    *writer = (struct pack_writer){open_file(store, pack->number, "", O_RDWR),
                                   open_file(store, pack->number, KEYS, O_RDWR), pack->end, pack->keys};
    if (fstat(writer->data, &data) < 0 || fstat(writer->keys, &keys) < 0 ||
        (uint64_t)data.st_size != pack->end || (uint64_t)keys.st_size != pack->keys) {
        close_writer(writer);
        return false;
    }
    writer->seal = seal_of(&data) + seal_of(&keys);
    return true;
}

static int create_pack(struct store *store)
{
    struct packs *packs = &store->packs;
    uint32_t number = packs->count ? packs->items[packs->count - 1].number + 1 : 1;
    int r = folder_make(store->folder, PACKS_FOLDER, 0700);
    AUTO_CLOSE int data = r < 0 ? r : open_file(store, number, "", O_RDWR | O_CREAT | O_EXCL);
    while (data == -EEXIST)
        data = open_file(store, ++number, "", O_RDWR | O_CREAT | O_EXCL);
    if (data < 0)
        return data;
    add_pack(packs, number);
    int keys = open_file(store, number, KEYS, O_RDWR | O_CREAT | O_TRUNC);
    if (keys < 0)
        return keys;
    packs->writer = (struct pack_writer){fd_take(&data), keys};
    return 0;
}

static bool has_room(const struct store *store, const struct pack *pack)
{
    return !pack->closed && pack->end < PACK_SIZE_MAX &&
           (pack->end < PACK_SIZE_MIN || pack->end < store->budget / PACKS_PER_BUDGET);
}

static struct pack *newest(const struct store *store)
{
    return &store->packs.items[store->packs.count - 1];
}

/* Leaves the writer on the newest pack, which has room. */
static int open_writer(struct store *store)
{
    struct packs *packs = &store->packs;
    int r = packs_load(store);
    if (r < 0)
        return r;
    bool open = packs->count && has_room(store, newest(store)) &&
                (packs->writer.data >= 0 || reopen_pack(store, newest(store)));
    if (!open) {
        /* The disk can start on a full pack now, which shortens the wait in packs_sync. */
        if (packs->writer.data >= 0)
            sync_file_range(packs->writer.data, 0, 0, SYNC_FILE_RANGE_WRITE);
        if ((r = finish_pack(store)) < 0 || (r = create_pack(store)) < 0)
            return r;
    }
    if (!store->header.unsynced_pack || store->header.unsynced_pack > newest(store)->number)
        store->header.unsynced_pack = newest(store)->number;
    return 0;
}

static void add_entry(struct store *store, const struct packed *entry)
{
    struct pack_writer *writer = &store->packs.writer;
    catalog_add(&store->packs.catalog, *entry);
    catalog_encode(&writer->keys_buffer, entry);
    newest(store)->end = entry->offset + entry->size;
    newest(store)->keys = writer->keys_length + writer->keys_buffer.length;
}

int packs_add(struct store *store, uint64_t key, const void *bytes, size_t length)
{
    static const char padding[PACK_BLOCK] = {0};
    struct buf *buffer = &store->packs.writer.data_buffer;
    int r = open_writer(store);
    if (r < 0)
        return r;
    const struct pack *pack = newest(store);
    struct packed entry = {key, catalog_offset(pack->end, length), length, pack->number};
    buf_add(buffer, padding, entry.offset - pack->end);
    buf_add(buffer, bytes, length);
    add_entry(store, &entry);
    return buffer->length < BUFFER_MAX ? 0 : flush(store);
}

int64_t packs_copy_range(int from, uint64_t from_offset, int to, uint64_t to_offset, uint64_t size)
{
    off_t source = (off_t)from_offset, target = (off_t)to_offset, end = (off_t)(from_offset + size);
    ssize_t copied = size >= PACK_LARGE;
    while (source < end && copied > 0)
        copied = copy_file_range(from, &source, to, &target, (size_t)(end - source), 0);
    /* That fails between most file systems. Any real failure comes again here. */
    if (source < end && lseek(to, target, SEEK_SET) < 0)
        return -errno;
    for (copied = 1; source < end && copied > 0;)
        copied = TEMP_FAILURE_RETRY(sendfile(to, from, &source, (size_t)(end - source)));
    return copied < 0 ? -errno : source - (off_t)from_offset;
}

int packs_add_range(struct store *store, int fd, uint64_t offset, struct packed *entry)
{
    int r = open_writer(store);
    if (r < 0 || (r = flush(store)) < 0)
        return r;
    uint64_t end = newest(store)->end;
    entry->pack = newest(store)->number;
    entry->offset = catalog_offset(end, entry->size);
    int64_t copied = packs_copy_range(fd, offset, store->packs.writer.data, entry->offset, entry->size);
    if (copied < 0)
        return (int)copied;
    entry->size = (uint64_t)copied;
    /* The file shrank so far that it belongs at another offset. */
    return !copied || entry->offset != catalog_offset(end, entry->size) ? -EAGAIN : 0;
}

void packs_accept(struct store *store, const struct packed *entry)
{
    store->packs.writer.data_length = entry->offset + entry->size;
    add_entry(store, entry);
}

int packs_reader(struct store *store, const struct packed *entry)
{
    struct packs *packs = &store->packs;
    if (packs->writer.data >= 0 && entry->pack == newest(store)->number) {
        int r = entry->offset + entry->size > packs->writer.data_length ? flush(store) : 0;
        return r < 0 ? r : packs->writer.data;
    }
    if (packs->reader < 0 || packs->reader_pack != entry->pack) {
        fd_close(&packs->reader);
        packs->reader = open_file(store, entry->pack, "", O_RDONLY);
        packs->reader_pack = entry->pack;
    }
    return packs->reader;
}

int packs_sync(struct store *store)
{
    int r = packs_commit(store);
    if (r < 0 || !store->header.unsynced_pack)
        return r;
    AUTO_DIR DIR *folder = folder_open(store->folder, PACKS_FOLDER);
    for (const struct dirent *entry; folder && r == 0 && (entry = folder_next(folder));)
        if (strtoul(entry->d_name, NULL, 10) >= store->header.unsynced_pack)
            r = store_sync_file(dirfd(folder), entry->d_name);
    if (r == 0 && (r = store_sync_file(store->folder, PACKS_FOLDER)) == 0)
        store->header.unsynced_pack = 0;
    return r;
}

void packs_remove(struct store *store, uint32_t number)
{
    static const char *const endings[] = {KEYS, ""};
    for (size_t i = 0; i < COUNT(endings); i++) {
        struct pack_name name = pack_name(number, endings[i]);
        struct stat status;
        if (fstatat(store->folder, name.text, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
            unlinkat(store->folder, name.text, 0) == 0)
            store->header.seal -= seal_of(&status);
    }
    store->packs.seal = store->header.seal;
}
