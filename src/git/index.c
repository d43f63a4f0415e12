#include "git/index.h"

#include <limits.h>
#include <sodium.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/path.h"

enum {
    HEADER_SIZE = 12,
    MTIME_OFFSET = 8,
    MODE_OFFSET = 24,
    OBJECT_OFFSET = 40,
    NAME_MASK = 0xfff,
    FLAG_EXTENDED = 0x4000,
    EXTENSION_HEADER_SIZE = 8,
};

struct reader {
    const uint8_t *bytes;
    size_t at, end, hash_size;
    uint32_t version;
    bool only_gitlinks;
    struct buf path;
    struct buf starts; /* for each entry, its offset, or 0 if its path builds on the one before */
    crypto_generichash_state digest;
};

static uint32_t read32(const uint8_t *bytes)
{
    return (uint32_t)bytes[0] << 24 | (uint32_t)bytes[1] << 16 | (uint32_t)bytes[2] << 8 | bytes[3];
}

static bool is_unsafe(const char *path)
{
    for (const char *part = path;; part++) {
        size_t length = strcspn(part, "/");
        if ((!length && *part) || (length && length <= 2 && strspn(part, ".") == length) ||
            (length == 4 && strncasecmp(part, ".git", 4) == 0))
            return true;
        part += length;
        if (!*part)
            return false;
    }
}

/* Version 4 says how much of the previous path to take off. */
static bool shorten_path(struct reader *reader)
{
    size_t drop = 0;
    for (uint8_t byte = 0x80, first = 1; byte & 0x80; first = 0) {
        if (reader->at == reader->end || drop > PATH_MAX)
            return false;
        byte = reader->bytes[reader->at++];
        drop = (first ? 0 : (drop + 1) << 7) | (byte & 0x7f);
    }
    if (drop > reader->path.length)
        return false;
    buf_truncate(&reader->path, reader->path.length - drop);
    return true;
}

static bool read_path(struct reader *reader, size_t start, size_t stated)
{
    if (reader->version != 4)
        buf_truncate(&reader->path, 0);
    else if (!shorten_path(reader))
        return false;
    uint32_t offset = reader->path.length ? 0 : (uint32_t)start;
    buf_add(&reader->starts, &offset, sizeof offset);
    const char *text = (const char *)reader->bytes + reader->at;
    size_t length = strnlen(text, reader->end - reader->at);
    buf_add(&reader->path, text, length);
    reader->at += length + 1;
    if (reader->version != 4)
        reader->at = start + ((reader->at - start + 7) & ~(size_t)7);
    return reader->at <= reader->end && reader->path.length < PATH_MAX &&
           stated == (reader->path.length < NAME_MASK ? reader->path.length : NAME_MASK);
}

static bool read_entry(struct reader *reader, const struct strv *wanted, struct git_index *index)
{
    size_t start = reader->at, fixed = OBJECT_OFFSET + reader->hash_size + 2;
    const uint8_t *entry = reader->bytes + start;
    if (reader->end - start < fixed + 2)
        return false;
    unsigned flags = (unsigned)entry[fixed - 2] << 8 | entry[fixed - 1];
    fixed += flags & FLAG_EXTENDED ? 2 : 0;
    reader->at += fixed;
    if (!read_path(reader, start, flags & NAME_MASK))
        return false;
    const char *path = buf_text(&reader->path);
    bool is_gitlink = (read32(entry + MODE_OFFSET) & S_IFMT) == (S_IFLNK | S_IFDIR);
    if (is_gitlink)
        git_table_add(&index->gitlinks, path, NULL);
    if (reader->only_gitlinks)
        return index->gitlinks.count <= GIT_INDEX_GITLINK_LIMIT;
    crypto_generichash_update(&reader->digest, entry + MODE_OFFSET, 4);
    crypto_generichash_update(&reader->digest, entry + OBJECT_OFFSET, fixed - OBJECT_OFFSET);
    crypto_generichash_update(&reader->digest, (const uint8_t *)path, reader->path.length + 1);
    index->unsafe_path |= is_unsafe(path);
    if (path_within(path, wanted)) {
        size_t size = 2 * reader->hash_size + 1;
        git_table_add(&index->objects, path,
                      sodium_bin2hex(xalloc(size), size, entry + OBJECT_OFFSET, reader->hash_size));
        git_table_add(&index->times, path, xformat("%u", read32(entry + MTIME_OFFSET)));
    }
    /* In a split index, an entry without a path replaces one in another file. */
    return !is_gitlink || (path[0] && index->gitlinks.count <= GIT_INDEX_GITLINK_LIMIT);
}

/* With this table git reads blocks of entries in parallel, from wherever it says that they start. */
static bool offsets_agree(const struct reader *reader, const uint8_t *table, size_t size)
{
    size_t entry = 0, count = reader->starts.length / sizeof(uint32_t);
    for (size_t at = 4; at + 8 <= size; at += 8) {
        uint32_t start = 0;
        if (entry < count)
            memcpy(&start, reader->starts.data + entry * sizeof start, sizeof start);
        if (!start || start != read32(table + at))
            return false;
        entry += read32(table + at + 4);
    }
    return entry == count;
}

static bool read_extensions(struct reader *reader)
{
    /* git finds this one from the end of the file, and believes it on where the others start. */
    size_t marker_size = EXTENSION_HEADER_SIZE + 4 + reader->hash_size;
    if (reader->end >= marker_size) {
        const uint8_t *marker = reader->bytes + reader->end - marker_size;
        if (memcmp(marker, "EOIE", 4) == 0 && read32(marker + EXTENSION_HEADER_SIZE) != reader->at)
            return false;
    }
    while (reader->end - reader->at >= EXTENSION_HEADER_SIZE) {
        const uint8_t *header = reader->bytes + reader->at;
        size_t size = read32(header + 4);
        reader->at += EXTENSION_HEADER_SIZE;
        if (size > reader->end - reader->at ||
            (memcmp(header, "IEOT", 4) == 0 && !offsets_agree(reader, header + EXTENSION_HEADER_SIZE, size)))
            return false;
        if (!reader->only_gitlinks && memcmp(header, "link", 4) == 0)
            crypto_generichash_update(&reader->digest, header, EXTENSION_HEADER_SIZE + size);
        reader->at += size;
    }
    return reader->at == reader->end;
}

static bool read_index(struct reader *reader, size_t length, const struct strv *wanted,
                       struct git_index *index)
{
    if (length < HEADER_SIZE + reader->hash_size || length > UINT32_MAX ||
        memcmp(reader->bytes, "DIRC", 4) != 0)
        return false;
    reader->version = read32(reader->bytes + 4);
    reader->at = HEADER_SIZE;
    reader->end = length - reader->hash_size;
    if (reader->version < 2 || reader->version > 4)
        return false;
    for (uint32_t left = read32(reader->bytes + 8); left > 0; left--)
        if (!read_entry(reader, wanted, index))
            return false;
    return read_extensions(reader);
}

bool git_index_parse(const struct buf *bytes, size_t hash_size, const struct strv *wanted,
                     struct git_index *index)
{
    struct reader reader = {.bytes = (const uint8_t *)bytes->data, .hash_size = hash_size};
    crypto_generichash_init(&reader.digest, NULL, 0, sizeof index->digest);
    bool valid = !bytes->length || read_index(&reader, bytes->length, wanted, index);
    crypto_generichash_final(&reader.digest, index->digest, sizeof index->digest);
    git_table_sort(&index->gitlinks, false);
    git_table_sort(&index->objects, false);
    git_table_sort(&index->times, false);
    buf_free(&reader.path);
    buf_free(&reader.starts);
    return valid;
}

bool git_index_list_gitlinks(const struct buf *bytes, size_t hash_size, struct strv *paths)
{
    struct reader reader = {
        .bytes = (const uint8_t *)bytes->data, .hash_size = hash_size, .only_gitlinks = true};
    AUTO_GIT_INDEX struct git_index index = {0};
    read_index(&reader, bytes->length, NULL, &index);
    for (size_t i = 0; i < index.gitlinks.count; i++)
        if (index.gitlinks.rows[i].name[0])
            strv_add(paths, index.gitlinks.rows[i].name);
    buf_free(&reader.path);
    buf_free(&reader.starts);
    return index.gitlinks.count <= GIT_INDEX_GITLINK_LIMIT;
}

void git_index_free(struct git_index *index)
{
    git_table_free(&index->gitlinks);
    git_table_free(&index->objects);
    git_table_free(&index->times);
}
