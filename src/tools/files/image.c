#include "tools/files/image.h"

#include <string.h>
#include <sys/param.h>

#include "base/text.h"

/* Reads as zeros past its end. */
struct bytes {
    const unsigned char *data;
    size_t length;
};

static uint32_t byte_at(struct bytes file, size_t at)
{
    return at < file.length ? file.data[at] : 0;
}

static uint32_t big_endian(struct bytes file, size_t at, size_t size)
{
    uint32_t value = 0;
    for (size_t i = 0; i < size; i++)
        value = value << 8 | byte_at(file, at + i);
    return value;
}

static uint32_t little_endian(struct bytes file, size_t at, size_t size)
{
    uint32_t value = 0;
    while (size--)
        value = value << 8 | byte_at(file, at + size);
    return value;
}

/* A chunk is its length, a name, the data and a checksum. */
static struct image inspect_png(struct bytes file)
{
    size_t at = 8;
    while (at + 12 <= file.length && memcmp(file.data + at + 4, "IEND", 4) != 0)
        at += 12 + (size_t)big_endian(file, at, 4);
    return (struct image){big_endian(file, 16, 4), big_endian(file, 20, 4), at + 12 <= file.length};
}

enum {
    JPEG_FIRST_FRAME = 0xc0,
    JPEG_HUFFMAN_TABLE = 0xc4,
    JPEG_ARITHMETIC_TABLE = 0xcc,
    JPEG_LAST_FRAME = 0xcf,
    JPEG_SCAN = 0xda,
    JPEG_MARK = 0xff,
};

/* Segments are skipped by their lengths, since one may hold a thumbnail with a size and an end of its own. */
static struct image inspect_jpeg(struct bytes file)
{
    struct image image = {0};
    for (size_t at = 2; at + 4 <= file.length;) {
        uint32_t kind = byte_at(file, at + 1);
        if (byte_at(file, at) != JPEG_MARK || kind == JPEG_MARK) {
            at++; /* padding */
            continue;
        }
        if (kind == JPEG_SCAN) {
            image.is_whole = memmem(file.data + at, file.length - at, "\xff\xd9", 2);
            break;
        }
        if (kind >= JPEG_FIRST_FRAME && kind <= JPEG_LAST_FRAME && kind != JPEG_HUFFMAN_TABLE &&
            kind != JPEG_ARITHMETIC_TABLE)
            image = (struct image){big_endian(file, at + 7, 2), big_endian(file, at + 5, 2)};
        at += 2 + big_endian(file, at + 2, 2);
    }
    return image;
}

static size_t gif_palette_size(uint32_t flags)
{
    return flags & 0x80 ? (size_t)6 << (flags & 7) : 0;
}

/* After the header come extensions ("!") and frames (","). Each ends with counted blocks, the last empty. */
static struct image inspect_gif(struct bytes file)
{
    struct image image = {little_endian(file, 6, 2), little_endian(file, 8, 2)};
    size_t at = 13 + gif_palette_size(byte_at(file, 10));
    for (uint32_t kind; (kind = byte_at(file, at)) == '!' || kind == ','; at++) {
        /* A frame may reach beyond the size in the header, which some programs leave at 0. */
        if (kind == ',') {
            image.width = MAX(image.width, little_endian(file, at + 1, 2) + little_endian(file, at + 5, 2));
            image.height = MAX(image.height, little_endian(file, at + 3, 2) + little_endian(file, at + 7, 2));
        }
        at += kind == '!' ? 2 : 11 + gif_palette_size(byte_at(file, at + 9));
        while (byte_at(file, at))
            at += 1 + byte_at(file, at);
        /* Some programs leave out the file's last mark, so a whole frame at the end is enough. */
        image.is_whole = at < file.length && (image.is_whole || kind == ',');
    }
    return image;
}

/* The first chunk is "VP8X" (extended), "VP8L" (lossless) or "VP8 " (lossy). */
static struct image inspect_webp(struct bytes file)
{
    const uint32_t side = 0x3fff, packed = little_endian(file, 21, 4);
    bool is_whole = (size_t)little_endian(file, 4, 4) + 8 <= file.length;
    switch (byte_at(file, 15)) {
    case 'X':
        return (struct image){little_endian(file, 24, 3) + 1, little_endian(file, 27, 3) + 1, is_whole};
    case 'L':
        return (struct image){(packed & side) + 1, (packed >> 14 & side) + 1, is_whole};
    default:
        return (struct image){little_endian(file, 26, 2) & side, little_endian(file, 28, 2) & side, is_whole};
    }
}

static const struct image_format {
    const char *type;
    struct image (*inspect)(struct bytes file);
} png = {"image/png", inspect_png}, jpeg = {"image/jpeg", inspect_jpeg}, gif = {"image/gif", inspect_gif},
  webp = {"image/webp", inspect_webp};

static const struct image_format *find_format(const struct buf *start)
{
    const char *bytes = buf_text(start);
    if (start->length < 24)
        return NULL;
    if (text_after(bytes, "\x89PNG\r\n\x1a\n"))
        return &png;
    if (text_after(bytes, "\xff\xd8\xff"))
        return &jpeg;
    if ((text_after(bytes, "GIF87a") || text_after(bytes, "GIF89a")) && memchr(bytes, '\0', start->length))
        return &gif;
    return text_after(bytes, "RIFF") && text_after(bytes + 8, "WEBPVP8") ? &webp : NULL;
}

const char *image_type(const struct buf *start)
{
    const struct image_format *format = find_format(start);
    return format ? format->type : NULL;
}

struct image image_inspect(const struct buf *bytes)
{
    const struct image_format *format = find_format(bytes);
    if (!format)
        return (struct image){0};
    struct image image = format->inspect((struct bytes){(const unsigned char *)bytes->data, bytes->length});
    image.is_whole &= image.width && image.height;
    return image;
}
