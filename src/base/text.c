#include "base/text.h"
#include "base/alloc.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

size_t utf8_decode(const char *bytes, size_t length, uint32_t *code)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    if (!length)
        return 0;
    uint32_t value = (unsigned char)bytes[0];
    size_t size = value < 0x80   ? 1
                  : value < 0xc0 ? 0
                  : value < 0xe0 ? 2
                  : value < 0xf0 ? 3
                  : value < 0xf8 ? 4
                                 : 0;
    if (!size || size > length)
        return 0;
    if (size > 1)
        value &= 0x7fU >> size;
    for (size_t i = 1; i < size; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        value = value << 6 | (bytes[i] & 0x3f);
    }
    if (value < smallest[size] || value > 0x10ffff || (value >= 0xd800 && value <= 0xdfff))
        return 0;
    if (code)
        *code = value;
    return size;
}

void utf8_add(struct buf *into, uint32_t code)
{
    if (code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
        code = 0xfffd;
    int following = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
    static const unsigned char lead[] = {0, 0xc0, 0xe0, 0xf0};
    buf_add_char(into, (char)(lead[following] | code >> (6 * following)));
    while (following--)
        buf_add_char(into, (char)(0x80 | ((code >> (6 * following)) & 0x3f)));
}

bool utf8_valid(const char *bytes, size_t length)
{
    for (size_t at = 0, size; at < length; at += size)
        if (!(size = utf8_decode(bytes + at, length - at, NULL)))
            return false;
    return true;
}

void utf8_add_repaired(struct buf *into, const char *bytes, size_t length)
{
    size_t start = 0;
    if (!length)
        return;
    for (size_t at = 0; at < length;) {
        size_t size = bytes[at] ? utf8_decode(bytes + at, length - at, NULL) : 0;
        if (size) {
            at += size;
            continue;
        }
        buf_add(into, bytes + start, at - start);
        utf8_add(into, 0xfffd);
        start = ++at;
    }
    buf_add(into, bytes + start, length - start);
}

size_t utf8_boundary(const char *bytes, size_t offset)
{
    for (int back = 0; back < 3 && offset && (bytes[offset] & 0xc0) == 0x80; back++)
        offset--;
    return offset;
}

static bool is_invisible(uint32_t code)
{
    static const uint32_t ranges[][2] = {{0x80, 0x9f},     {0xad, 0xad},      {0x61c, 0x61c},
                                         {0x200b, 0x200f}, {0x2028, 0x202e},  {0x2060, 0x206f},
                                         {0xfeff, 0xfeff}, {0xe0000, 0xe007f}};
    for (size_t i = 0; i < COUNT(ranges); i++)
        if (code >= ranges[i][0] && code <= ranges[i][1])
            return true;
    return false;
}

void text_add_visible(struct buf *into, const char *bytes, size_t length)
{
    for (size_t at = 0; at < length;) {
        uint32_t code = 0;
        size_t size = utf8_decode(bytes + at, length - at, &code);
        if (code == '\n' || code == '\t' || code == '\r')
            buf_add_text(into, code == '\n' ? "\\n" : code == '\t' ? "\\t" : "\\r");
        else if (code < 0x20 || code == 0x7f)
            buf_format(into, "\\x%02x", (unsigned char)bytes[at]);
        else if (is_invisible(code))
            buf_format(into, "\\u{%x}", code);
        else
            buf_add(into, bytes + at, size);
        at += size ? size : 1;
    }
}

char *text_visible(const char *text)
{
    struct buf visible = {0};
    text_add_visible(&visible, text, strlen(text));
    return buf_take(&visible);
}

void text_add_quoted(struct buf *into, const char *word)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./:,@%=";
    if (word[0] && !word[strspn(word, plain)]) {
        buf_add_text(into, word);
        return;
    }
    buf_add_char(into, '\'');
    for (; *word; word++)
        buf_add(into, *word == '\'' ? "'\\''" : word, *word == '\'' ? 4 : 1);
    buf_add_char(into, '\'');
}

bool text_equal(const char *left, const char *right)
{
    return left && right && strcmp(left, right) == 0;
}

const char *text_after(const char *text, const char *prefix)
{
    size_t length = strlen(prefix);
    return strncmp(text, prefix, length) == 0 ? text + length : NULL;
}

bool text_ends_with(const char *text, const char *suffix)
{
    size_t length = strlen(text), wanted = strlen(suffix);
    return length >= wanted && strcmp(text + length - wanted, suffix) == 0;
}

bool text_matches_any(const char *text, const char *const *patterns)
{
    for (; *patterns; patterns++)
        /* Most patterns differ at the first letter, and fnmatch is slow to start. */
        if ((**patterns == *text || strchr("*?[\\", **patterns)) && fnmatch(*patterns, text, 0) == 0)
            return true;
    return false;
}

char *percent_decode(const char *text, size_t length, bool keep_slashes)
{
    char *plain = xalloc(length + 1), *end = plain;
    for (size_t i = 0; i < length; i++) {
        bool escaped = text[i] == '%' && i + 2 < length && isxdigit((unsigned char)text[i + 1]) &&
                       isxdigit((unsigned char)text[i + 2]);
        char byte = (char)(escaped ? strtoul((char[]){text[i + 1], text[i + 2], 0}, NULL, 16) : 0);
        if (byte && !(byte == '/' && keep_slashes)) {
            *end++ = byte;
            i += 2;
        } else {
            *end++ = text[i];
        }
    }
    return plain;
}

void text_make_lower(char *text)
{
    for (; *text; text++)
        *text = (char)tolower((unsigned char)*text);
}
