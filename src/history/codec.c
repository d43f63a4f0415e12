#include "history/codec.h"

#include <endian.h>
#include <limits.h>
#include <sodium.h>
#include <string.h>

struct frame_head {
    uint64_t length; /* little-endian */
    unsigned char checksum[crypto_shorthash_BYTES];
};

static struct frame_head head_for(const char *bytes, size_t length)
{
    static const unsigned char key[crypto_shorthash_KEYBYTES] = {0};
    struct frame_head head = {.length = htole64(length)};
    crypto_shorthash(head.checksum, (const unsigned char *)bytes, length, key);
    return head;
}

void encode_number(struct buf *into, uint64_t number)
{
    char bytes[10];
    size_t length = 0;
    for (; number > 0x7f; number >>= 7)
        bytes[length++] = (char)(number | 0x80);
    bytes[length++] = (char)number;
    buf_add(into, bytes, length);
}

void encode_text(struct buf *into, const char *text)
{
    buf_add(into, text, strlen(text) + 1);
}

void encode_version(struct buf *into, const struct version *version)
{
    const uint64_t numbers[] = {version->mode,
                                version->uid,
                                version->gid,
                                version->flags,
                                version->size,
                                version->inode,
                                (uint64_t)version->modified,
                                (uint64_t)version->touched};
    for (size_t i = 0; i < COUNT(numbers); i++)
        encode_number(into, numbers[i]);
    if (version->flags & VERSION_KEPT)
        buf_add(into, version->hash, HASH_SIZE);
}

/* Which fields differ from those of the entry before. */
enum entry_field {
    FIELD_MODE = 1 << 0,
    FIELD_OWNER = 1 << 1,
    FIELD_FLAGS = 1 << 2,
    FIELD_FILE = 1 << 3, /* not a difference: the size, inode and times are not all zero, and follow */
};

/* Small differences in either direction become small numbers. */
static void encode_difference(struct buf *into, uint64_t value, uint64_t base)
{
    uint64_t difference = value - base;
    encode_number(into, difference << 1 ^ (0 - (difference >> 63)));
}

void encode_entry(struct buf *into, struct entry_context *last, const char *path,
                  const struct version *version)
{
    struct version *base = &last->version;
    size_t shared = 0;
    while (path[shared] && path[shared] == last->path[shared])
        shared++;
    encode_number(into, shared);
    encode_text(into, path + shared);
    last->path[shared] = '\0';
    strncat(last->path + shared, path + shared, sizeof last->path - 1 - shared);
    unsigned fields =
        (version->mode != base->mode ? FIELD_MODE : 0) |
        (version->uid != base->uid || version->gid != base->gid ? FIELD_OWNER : 0) |
        (version->flags != base->flags ? FIELD_FLAGS : 0) |
        (version->size || version->inode || version->modified || version->touched ? FIELD_FILE : 0);
    encode_number(into, fields);
    if (fields & FIELD_MODE)
        encode_number(into, base->mode = version->mode);
    if (fields & FIELD_OWNER) {
        encode_number(into, base->uid = version->uid);
        encode_number(into, base->gid = version->gid);
    }
    if (fields & FIELD_FLAGS)
        encode_number(into, base->flags = version->flags);
    if (fields & FIELD_FILE) {
        encode_number(into, version->size);
        encode_difference(into, version->inode, base->inode);
        encode_difference(into, (uint64_t)version->touched, (uint64_t)base->touched);
        encode_difference(into, (uint64_t)version->modified, (uint64_t)version->touched);
        base->inode = version->inode;
        base->touched = version->touched;
    }
    if (version->flags & VERSION_KEPT)
        buf_add(into, version->hash, HASH_SIZE);
}

void encode_frame_begin(struct buf *into)
{
    struct frame_head head = {0};
    buf_add(into, &head, sizeof head);
}

void encode_frame_end(struct buf *into)
{
    struct frame_head head = head_for(into->data + sizeof head, into->length - sizeof head);
    memcpy(into->data, &head, sizeof head);
}

const char *decode_bytes(struct decoder *decoder, size_t length)
{
    decoder->failed |= length > decoder->left;
    if (decoder->failed)
        return NULL;
    decoder->bytes += length;
    decoder->left -= length;
    return decoder->bytes - length;
}

uint64_t decode_number(struct decoder *decoder)
{
    uint64_t number = 0;
    const char *byte;
    for (unsigned shift = 0; shift < 64 && (byte = decode_bytes(decoder, 1)); shift += 7) {
        number |= (uint64_t)(*byte & 0x7f) << shift;
        if (!(*byte & 0x80))
            return number;
    }
    decoder->failed = true;
    return 0;
}

const char *decode_text(struct decoder *decoder)
{
    const char *text = decode_bytes(decoder, strnlen(decoder->bytes, decoder->left) + 1);
    return text ? text : "";
}

static const char *check_path(struct decoder *decoder, const char *path)
{
    bool clean = path[0] == '/' && strlen(path) < PATH_MAX;
    for (const char *slash = path; clean && slash; slash = strchr(slash + 1, '/')) {
        size_t dots = strspn(slash + 1, ".");
        clean = dots > 2 || (slash[1 + dots] && slash[1 + dots] != '/');
    }
    decoder->failed |= !clean;
    return clean ? path : "";
}

const char *decode_path(struct decoder *decoder)
{
    return check_path(decoder, decode_text(decoder));
}

static struct version decode_hash(struct decoder *decoder, struct version version)
{
    const char *hash = version.flags & VERSION_KEPT ? decode_bytes(decoder, HASH_SIZE) : NULL;
    if (hash)
        memcpy(version.hash, hash, HASH_SIZE);
    return decoder->failed ? (struct version){0} : version;
}

struct version decode_version(struct decoder *decoder)
{
    struct version version = {0};
    version.mode = (uint32_t)decode_number(decoder);
    version.uid = (uint32_t)decode_number(decoder);
    version.gid = (uint32_t)decode_number(decoder);
    version.flags = (uint32_t)decode_number(decoder);
    version.size = decode_number(decoder);
    version.inode = decode_number(decoder);
    version.modified = (int64_t)decode_number(decoder);
    version.touched = (int64_t)decode_number(decoder);
    return decode_hash(decoder, version);
}

static uint64_t decode_difference(struct decoder *decoder, uint64_t base)
{
    uint64_t number = decode_number(decoder);
    return base + (number >> 1 ^ (0 - (number & 1)));
}

struct version decode_entry(struct decoder *decoder, struct entry_context *last)
{
    struct version *base = &last->version;
    uint64_t shared = decode_number(decoder);
    const char *rest = decode_text(decoder);
    decoder->failed |= shared > strlen(last->path) || shared + strlen(rest) >= sizeof last->path;
    if (decoder->failed)
        return (struct version){0};
    memcpy(last->path + shared, rest, strlen(rest) + 1);
    check_path(decoder, last->path);
    uint64_t fields = decode_number(decoder);
    if (fields & FIELD_MODE)
        base->mode = (uint32_t)decode_number(decoder);
    if (fields & FIELD_OWNER) {
        base->uid = (uint32_t)decode_number(decoder);
        base->gid = (uint32_t)decode_number(decoder);
    }
    if (fields & FIELD_FLAGS)
        base->flags = (uint32_t)decode_number(decoder);
    struct version version = {base->mode, base->uid, base->gid, base->flags};
    if (fields & FIELD_FILE) {
        version.size = decode_number(decoder);
        version.inode = base->inode = decode_difference(decoder, base->inode);
        version.touched = base->touched = (int64_t)decode_difference(decoder, (uint64_t)base->touched);
        version.modified = (int64_t)decode_difference(decoder, (uint64_t)version.touched);
    }
    return decode_hash(decoder, version);
}

bool decode_frame(struct decoder *file, struct decoder *frame)
{
    struct frame_head head;
    if (file->left < sizeof head)
        return false;
    memcpy(&head, file->bytes, sizeof head);
    uint64_t length = le64toh(head.length);
    if (length > file->left - sizeof head)
        return false;
    struct frame_head expected = head_for(file->bytes + sizeof head, length);
    if (memcmp(&head, &expected, sizeof head) != 0)
        return false;
    *frame = (struct decoder){file->bytes + sizeof head, length};
    decode_bytes(file, sizeof head + length);
    return true;
}
