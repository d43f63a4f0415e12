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

static const char *take(struct decoder *decoder, size_t length)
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
    for (unsigned shift = 0; shift < 64 && (byte = take(decoder, 1)); shift += 7) {
        number |= (uint64_t)(*byte & 0x7f) << shift;
        if (!(*byte & 0x80))
            return number;
    }
    decoder->failed = true;
    return 0;
}

const char *decode_text(struct decoder *decoder)
{
    const char *text = take(decoder, strnlen(decoder->bytes, decoder->left) + 1);
    return text ? text : "";
}

const char *decode_path(struct decoder *decoder)
{
    const char *path = decode_text(decoder);
    bool clean = path[0] == '/' && strlen(path) < PATH_MAX;
    for (const char *slash = path; clean && slash; slash = strchr(slash + 1, '/')) {
        size_t dots = strspn(slash + 1, ".");
        clean = dots > 2 || (slash[1 + dots] && slash[1 + dots] != '/');
    }
    decoder->failed |= !clean;
    return clean ? path : "";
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
    const char *hash = version.flags & VERSION_KEPT ? take(decoder, HASH_SIZE) : NULL;
    if (hash)
        memcpy(version.hash, hash, HASH_SIZE);
    return decoder->failed ? (struct version){0} : version;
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
    take(file, sizeof head + length);
    return true;
}
