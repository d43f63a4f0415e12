#include "git/index.h"

#include <limits.h>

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
    STAGE_SHIFT = 12,
    FLAG_EXTENDED = 0x4000,
    FLAG_ASSUMED = 0x8000,
    EXTENDED_INTENDED = 0x20,
    EXTENDED_SKIPPED = 0x40,
    EXTENSION_HEADER_SIZE = 8,
};

struct reader {
    const uint8_t *bytes;
    size_t at, end, hash_size;
    uint32_t version, left;
    bool failed;
    struct buf path;
    uint32_t *starts; /* for each entry, its offset, or 0 if its path builds on the one before */
    size_t count;
    struct git_entry entry;
    const uint8_t *link; /* the extension that makes it a split index */
};

static void reader_free(struct reader *reader)
{
    buf_free(&reader->path);
    free(reader->starts);
}

static uint32_t read32(const uint8_t *bytes)
{
    return (uint32_t)bytes[0] << 24 | (uint32_t)bytes[1] << 16 | (uint32_t)bytes[2] << 8 | bytes[3];
}

static bool is_unsafe(const char *path)
{
    for (const char *part = path;; part++) {
        size_t length = (size_t)(strchrnul(part, '/') - part);
        if (*part == '/' || (*part == '.' && ((length <= 2 && part[length - 1] == '.') ||
                                              (length == 4 && strncasecmp(part, ".git", 4) == 0))))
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

/* NULL if it is malformed. Only version 4 needs a copy. */
static const char *read_path(struct reader *reader, size_t start, size_t stated)
{
    if (reader->version == 4 && !shorten_path(reader))
        return NULL;
    const char *text = (const char *)reader->bytes + reader->at;
    size_t kept = reader->path.length, length = strnlen(text, reader->end - reader->at);
    reader->starts[reader->count++] = kept ? 0 : (uint32_t)start;
    reader->at += length + 1;
    if (reader->version == 4)
        buf_add(&reader->path, text, length);
    else
        reader->at = start + ((reader->at - start + 7) & ~(size_t)7);
    length += kept;
    if (reader->at > reader->end || length >= PATH_MAX || stated != (length < NAME_MASK ? length : NAME_MASK))
        return NULL;
    return reader->version == 4 ? buf_text(&reader->path) : text;
}

static bool read_entry(struct reader *reader)
{
    size_t start = reader->at, fixed = OBJECT_OFFSET + reader->hash_size + 2;
    const uint8_t *entry = reader->bytes + start;
    if (reader->end - start < fixed + 2)
        return false;
    unsigned flags = (unsigned)entry[fixed - 2] << 8 | entry[fixed - 1],
             more = flags & FLAG_EXTENDED ? entry[fixed] : 0;
    reader->at += fixed + (flags & FLAG_EXTENDED ? 2 : 0);
    const char *path = read_path(reader, start, flags & NAME_MASK);
    if (!path)
        return false;
    reader->entry = (struct git_entry){path,
                                       entry + OBJECT_OFFSET,
                                       read32(entry + MODE_OFFSET),
                                       read32(entry + MTIME_OFFSET),
                                       flags >> STAGE_SHIFT & 3,
                                       flags & FLAG_ASSUMED,
                                       more & EXTENDED_SKIPPED,
                                       more & EXTENDED_INTENDED};
    return true;
}

/* NULL after the last, or after a failure. */
static const struct git_entry *next_entry(struct reader *reader)
{
    if (reader->failed || !reader->left)
        return NULL;
    reader->left--;
    reader->failed = !read_entry(reader);
    return reader->failed ? NULL : &reader->entry;
}

/* With this table git reads blocks of entries in parallel, from wherever it says that they start. */
static bool offsets_agree(const struct reader *reader, const uint8_t *table, size_t size)
{
    size_t entry = 0;
    for (size_t at = 4; at + 8 <= size; at += 8) {
        uint32_t start = entry < reader->count ? reader->starts[entry] : 0;
        if (!start || start != read32(table + at))
            return false;
        entry += read32(table + at + 4);
    }
    return entry == reader->count;
}

static bool read_extensions(struct reader *reader)
{
    if (reader->failed)
        return false;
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
        if (memcmp(header, "link", 4) == 0)
            reader->link = header;
        reader->at += size;
    }
    return reader->at == reader->end;
}

static struct reader start_reading(const struct buf *bytes, size_t hash_size)
{
    struct reader reader = {.bytes = (const uint8_t *)bytes->data, .hash_size = hash_size};
    if (!bytes->length)
        return reader;
    reader.failed = bytes->length < HEADER_SIZE + hash_size || bytes->length > UINT32_MAX ||
                    memcmp(reader.bytes, "DIRC", 4) != 0;
    if (reader.failed)
        return reader;
    reader.version = read32(reader.bytes + 4);
    reader.left = read32(reader.bytes + 8);
    reader.at = HEADER_SIZE;
    reader.end = bytes->length - hash_size;
    reader.failed = reader.version < 2 || reader.version > 4;
    /* Every entry takes more bytes than this, whatever the header says. */
    reader.starts = xalloc((reader.end / OBJECT_OFFSET + 1) * sizeof *reader.starts);
    return reader;
}

static bool is_gitlink(const struct git_entry *entry)
{
    return (entry->mode & S_IFMT) == (S_IFLNK | S_IFDIR);
}

bool git_index_parse(const struct buf *bytes, size_t hash_size, struct git_index *index)
{
    AUTO(reader_free) struct reader reader = start_reading(bytes, hash_size);
    for (const struct git_entry *entry; (entry = next_entry(&reader));) {
        index->unsafe_path |= is_unsafe(entry->path);
        index->assumed |= entry->assumed;
        index->skipped |= entry->skipped;
        if (!is_gitlink(entry))
            continue;
        git_table_add(&index->gitlinks, entry->path, NULL);
        /* In a split index, an entry without a path replaces one in another file. */
        reader.failed = !entry->path[0] || index->gitlinks.count > GIT_INDEX_GITLINK_LIMIT;
    }
    git_table_sort(&index->gitlinks, false);
    bool valid = read_extensions(&reader);
    index->split = reader.link;
    return valid;
}

static int compare_places(const struct git_entry *left, const struct git_entry *right)
{
    if (!left || !right)
        return left ? -1 : 1;
    int order = strcmp(left->path, right->path);
    return order ? order : (int)left->stage - (int)right->stage;
}

static bool is_same(const struct git_entry *left, const struct git_entry *right, size_t hash_size)
{
    return left->mode == right->mode && left->assumed == right->assumed && left->skipped == right->skipped &&
           left->intended == right->intended && memcmp(left->object, right->object, hash_size) == 0;
}

bool git_index_compare(const struct buf *before, const struct buf *after, size_t hash_size,
                       git_entry_visitor *visit, void *context)
{
    AUTO(reader_free)
    struct reader old = start_reading(before, hash_size), new = start_reading(after, hash_size);
    const struct git_entry *left = next_entry(&old), *right = next_entry(&new);
    bool differs = false;
    while (left || right) {
        int order = compare_places(left, right);
        if (order || !is_same(left, right, hash_size)) {
            visit(context, order <= 0 ? left : NULL, order >= 0 ? right : NULL);
            differs = true;
        }
        left = order <= 0 ? next_entry(&old) : left;
        right = order >= 0 ? next_entry(&new) : right;
    }
    if (!read_extensions(&old) || !read_extensions(&new))
        return false;
    if (!old.link || !new.link)
        return old.link == new.link;
    size_t size = read32(old.link + 4);
    return !differs && size == read32(new.link + 4) &&
           memcmp(old.link, new.link, EXTENSION_HEADER_SIZE + size) == 0;
}

bool git_index_list_gitlinks(const struct buf *bytes, size_t hash_size, struct strv *paths)
{
    AUTO(reader_free) struct reader reader = start_reading(bytes, hash_size);
    size_t count = 0;
    for (const struct git_entry *entry; count <= GIT_INDEX_GITLINK_LIMIT && (entry = next_entry(&reader));) {
        count += is_gitlink(entry);
        if (is_gitlink(entry) && entry->path[0])
            strv_add(paths, entry->path);
    }
    return count <= GIT_INDEX_GITLINK_LIMIT;
}

void git_index_clear_skipped(struct buf *bytes, const struct git_entry *entry, size_t hash_size)
{
    uint8_t *start = (uint8_t *)bytes->data;
    start[(size_t)(entry->object - start) + hash_size + 2] &= (uint8_t)~EXTENDED_SKIPPED;
}

void git_index_free(struct git_index *index)
{
    git_table_free(&index->gitlinks);
}
