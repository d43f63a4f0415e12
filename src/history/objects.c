#include "history/objects.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/strv.h"

#define OLD_FOLDER "objects"
/* An upgrade needs about this much free room. */
#define UPGRADE_BATCH (32 * MIB)
/* The most that a size takes in a key file, for a small and for a large content. */
#define SMALL_SIZE_BYTES 3
#define LARGE_SIZE_BYTES 7

uint64_t object_cost(uint64_t size)
{
    return !size ? 0
                 : size + KEY_SIZE + (size < PACK_LARGE ? SMALL_SIZE_BYTES : LARGE_SIZE_BYTES + PACK_BLOCK);
}

/* Sets the hash and size from the bytes at `offset`, up to the version's size. */
static int hash_range(int fd, uint64_t offset, struct version *version)
{
    crypto_generichash_state state;
    unsigned char chunk[PACK_LARGE];
    uint64_t done = 0;
    crypto_generichash_init(&state, NULL, 0, HASH_SIZE);
    while (done < version->size) {
        size_t wanted = version->size - done < sizeof chunk ? version->size - done : sizeof chunk;
        ssize_t got = TEMP_FAILURE_RETRY(pread(fd, chunk, wanted, (off_t)(offset + done)));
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

static int hash_entry(struct store *store, const struct packed *entry, struct version *found)
{
    int fd = packs_reader(store, entry);
    found->size = entry->size;
    return fd < 0 ? fd : hash_range(fd, entry->offset, found);
}

/* Finds a copy whose bytes have the version's hash. An empty content needs none. */
static int find_copy(struct store *store, const struct version *version, struct packed *copy)
{
    *copy = (struct packed){0};
    int r = version->size ? packs_load(store) : 0;
    if (r < 0 || !version->size)
        return r;
    r = -ENOENT;
    for (const struct packed *entry = NULL;
         (entry = catalog_find(&store->packs.catalog, catalog_key(version->hash), version->size, entry));) {
        struct version found = {0};
        if ((r = hash_entry(store, entry, &found)) < 0)
            continue;
        if (memcmp(found.hash, version->hash, HASH_SIZE) == 0) {
            *copy = *entry;
            return 0;
        }
        r = -EBADMSG;
    }
    return r;
}

int object_verify(struct store *store, const struct version *version)
{
    struct packed copy;
    return find_copy(store, version, &copy);
}

static int reserve(struct store *store, uint64_t size)
{
    return store_has_room(store, object_cost(size)) ? store_count(store, object_cost(size)) : -EDQUOT;
}

void object_hash(const void *bytes, size_t length, struct version *version)
{
    crypto_generichash(version->hash, HASH_SIZE, bytes, length, NULL, 0);
    version->size = length;
}

int object_put_hashed(struct store *store, const void *bytes, struct version *version)
{
    int r = object_verify(store, version);
    if (r < 0 && (r = reserve(store, version->size)) == 0) {
        r = packs_add(store, catalog_key(version->hash), bytes, version->size);
        store->miscounted |= r < 0;
    }
    if (r == 0)
        version->flags |= VERSION_KEPT;
    return r;
}

int object_put_bytes(struct store *store, const void *bytes, size_t length, struct version *version)
{
    object_hash(bytes, length, version);
    return object_put_hashed(store, bytes, version);
}

/* The copy is hashed anew, since the file may have changed after it was first read. */
static int copy_file(struct store *store, int fd, struct version *version)
{
    struct packed entry = {.size = version->size};
    int r = packs_add_range(store, fd, 0, &entry);
    version->size = entry.size;
    if (r == 0)
        r = hash_range(store->packs.writer.data, entry.offset, version);
    entry.key = catalog_key(version->hash);
    if (r == 0)
        packs_accept(store, &entry);
    store->miscounted |= r < 0;
    return r;
}

int object_put_file(struct store *store, int fd, struct version *version)
{
    if (version->size < PACK_LARGE) {
        char bytes[PACK_LARGE];
        ssize_t got = version->size ? TEMP_FAILURE_RETRY(pread(fd, bytes, version->size, 0)) : 0;
        return got < 0 ? -errno : object_put_bytes(store, bytes, (size_t)got, version);
    }
    if (version->size > store->budget)
        return -EDQUOT;
    int r = hash_range(fd, 0, version);
    if (r == 0 && object_verify(store, version) < 0 && (r = reserve(store, version->size)) == 0)
        r = copy_file(store, fd, version);
    if (r == 0)
        version->flags |= VERSION_KEPT;
    return r;
}

int object_read(struct store *store, const struct version *version, size_t limit, struct buf *into)
{
    struct packed copy;
    int r = version->size > limit ? -EFBIG : find_copy(store, version, &copy);
    if (r < 0 || !version->size)
        return r;
    int fd = packs_reader(store, &copy);
    if (fd < 0)
        return fd;
    ssize_t got = TEMP_FAILURE_RETRY(pread(fd, buf_reserve(into, copy.size), copy.size, (off_t)copy.offset));
    if (got < 0)
        return -errno;
    buf_commit(into, (size_t)got);
    return (uint64_t)got == copy.size ? 0 : -EBADMSG;
}

int object_copy(struct store *store, const struct version *version, int fd)
{
    struct packed copy;
    int r = find_copy(store, version, &copy);
    if (r < 0 || !version->size)
        return r;
    int pack = packs_reader(store, &copy);
    int64_t copied = pack < 0 ? pack : packs_copy_range(pack, copy.offset, fd, 0, copy.size);
    return copied < 0 ? (int)copied : (uint64_t)copied == copy.size ? 0 : -EBADMSG;
}

/* Whether the same content is stored undamaged in a later place. */
static bool is_superseded(struct store *store, const struct packed *entry)
{
    const struct packed *later = catalog_find(&store->packs.catalog, entry->key, entry->size, NULL);
    struct version old = {0}, new = {0};
    if (later == entry || hash_entry(store, later, &new) < 0 || catalog_key(new.hash) != entry->key)
        return false;
    return hash_entry(store, entry, &old) < 0 || catalog_key(old.hash) != entry->key ||
           memcmp(old.hash, new.hash, HASH_SIZE) == 0;
}

/* An entry that its pack no longer holds in full is dropped. */
static int move_entry(struct store *store, const struct packed *entry)
{
    struct packed moved = *entry;
    char bytes[PACK_LARGE];
    int fd = packs_reader(store, entry);
    if (fd < 0)
        return fd == -ENOENT ? 0 : fd;
    if (entry->size < PACK_LARGE) {
        ssize_t got = TEMP_FAILURE_RETRY(pread(fd, bytes, entry->size, (off_t)entry->offset));
        if (got < 0)
            return -errno;
        return (uint64_t)got == entry->size ? packs_add(store, entry->key, bytes, entry->size) : 0;
    }
    int r = packs_add_range(store, fd, entry->offset, &moved);
    if (r == 0 && moved.size == entry->size)
        packs_accept(store, &moved);
    return r == -EAGAIN ? 0 : r;
}

struct sweep {
    struct store *store;
    struct packed *needed; /* in the order of the packs */
    size_t count;
    struct pack *packs;
    size_t pack_count;
};

/* The old pack goes only when the copies are on disk. */
static int rewrite_pack(struct store *store, uint32_t number, const struct packed *needed, size_t count)
{
    int r = 0;
    for (size_t i = 0; i < count && r == 0; i++)
        r = move_entry(store, &needed[i]);
    int synced = packs_sync(store);
    if (r == 0 && synced == 0)
        packs_remove(store, number);
    return r < 0 ? r : synced;
}

static void sweep_packs(const struct sweep *sweep, bool thorough)
{
    const struct packed *next = sweep->needed, *end = next + sweep->count;
    bool can_write = true;
    for (const struct pack *pack = sweep->packs; pack < sweep->packs + sweep->pack_count; pack++) {
        const struct packed *first = next;
        uint64_t kept = 0;
        for (; next < end && next->pack == pack->number; next++)
            kept = catalog_offset(kept, next->size) + next->size;
        if (!kept)
            packs_remove(sweep->store, pack->number);
        else if (can_write && kept < (thorough ? pack->end : pack->end / 2))
            can_write = rewrite_pack(sweep->store, pack->number, first, (size_t)(next - first)) == 0;
    }
}

void objects_sweep(struct store *store, bool (*is_needed)(const void *context, uint64_t key),
                   const void *context, bool thorough)
{
    struct packs *packs = &store->packs;
    if (packs_commit(store) < 0)
        return;
    packs_unload(packs);
    if (packs_load(store) < 0 || !packs->count)
        return;
    AUTO_FREE struct packed *needed = xalloc((packs->catalog.count + 1) * sizeof *needed);
    AUTO_FREE struct pack *old = xalloc(packs->count * sizeof *old);
    struct sweep sweep = {store, needed, 0, memcpy(old, packs->items, packs->count * sizeof *old),
                          packs->count};
    for (size_t i = 0; i < packs->catalog.count; i++) {
        const struct packed *entry = &packs->catalog.entries[i];
        if (is_needed(context, entry->key) && !is_superseded(store, entry))
            needed[sweep.count++] = *entry;
    }
    /* What is moved goes to new packs, since each old one is judged by what it held before. */
    packs->items[packs->count - 1].closed = true;
    sweep_packs(&sweep, thorough);
    packs_unload(packs);
}

/* The old files go only when their contents are on disk. */
static int finish_batch(struct store *store, struct strv *moved)
{
    int r = packs_sync(store);
    for (size_t i = 0; i < moved->count && r == 0; i++)
        unlinkat(store->folder, moved->items[i], 0);
    strv_free(moved);
    return r;
}

static int upgrade_file(struct store *store, const char *name, uint64_t *bytes)
{
    struct stat status;
    AUTO_CLOSE int fd = fd_open(store->folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK, 0, 0);
    if (fd < 0 || fstat(fd, &status) < 0)
        return fd < 0 ? fd : -errno;
    struct version version = version_from(&status);
    *bytes += version.size;
    return object_put_file(store, fd, &version);
}

static int upgrade_files(struct store *store)
{
    AUTO_STRV struct strv moved = {0};
    uint64_t bytes = 0;
    AUTO_DIR DIR *top = folder_open(store->folder, OLD_FOLDER);
    if (!top)
        return errno == ENOENT ? 0 : -errno;
    for (const struct dirent *fan; (fan = folder_next(top));) {
        AUTO_DIR DIR *folder = folder_open(dirfd(top), fan->d_name);
        if (!folder && fan->d_type == DT_DIR)
            return -errno;
        for (const struct dirent *entry; folder && (entry = folder_next(folder));) {
            strv_format(&moved, OLD_FOLDER "/%s/%s", fan->d_name, entry->d_name);
            int r = entry->d_type == DT_REG ? upgrade_file(store, moved.items[moved.count - 1], &bytes) : 0;
            if (r == 0 && bytes >= UPGRADE_BATCH) {
                r = finish_batch(store, &moved);
                bytes = 0;
            }
            if (r < 0)
                return r;
        }
    }
    return finish_batch(store, &moved);
}

int objects_upgrade(struct store *store)
{
    uint64_t budget = store->budget;
    store->budget = UINT64_MAX;
    int r = upgrade_files(store);
    store->budget = budget;
    store->miscounted = true;
    return r < 0 ? r : tree_remove(store->folder, OLD_FOLDER);
}
