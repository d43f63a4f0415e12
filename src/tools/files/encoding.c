#include "tools/files/encoding.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"

/* How much of a file decides whether it is text. */
#define SAMPLE (8 * KIB)

static const struct {
    const char *name, *mark;
    size_t mark_length, unit;
    bool big_endian;
} encodings[] = {
    [ENCODING_UTF8] = {"UTF-8", "\xef\xbb\xbf", 3, 1},
    [ENCODING_UTF16LE] = {"UTF-16LE", "\xff\xfe", 2, 2},
    [ENCODING_UTF16BE] = {"UTF-16BE", "\xfe\xff", 2, 2, true},
    [ENCODING_UTF32LE] = {"UTF-32LE", "\xff\xfe\0\0", 4, 4},
    [ENCODING_UTF32BE] = {"UTF-32BE", "\0\0\xfe\xff", 4, 4, true},
    [ENCODING_BINARY] = {"binary", "", 0, 1},
};

unsigned char byte_mark_read(const char *text)
{
    const char *digits = text_after(text, "⟨");
    return digits && strspn(digits, "0123456789ABCDEF") == 2 && digits[0] >= '8' &&
                   text_after(digits + 2, "⟩")
               ? (unsigned char)strtoul(digits, NULL, 16)
               : 0;
}

const char *encoding_name(enum encoding encoding)
{
    return encodings[encoding].name;
}

size_t encoding_unit(enum encoding encoding)
{
    return encodings[encoding].unit;
}

static uint32_t read_unit(enum encoding encoding, const char *bytes)
{
    size_t unit = encodings[encoding].unit;
    uint32_t value = 0;
    for (size_t i = 0; i < unit; i++)
        value = value << 8 | (unsigned char)bytes[encodings[encoding].big_endian ? i : unit - 1 - i];
    return value;
}

static void add_unit(enum encoding encoding, struct buf *into, uint32_t value)
{
    size_t unit = encodings[encoding].unit;
    for (size_t i = 0; i < unit; i++)
        buf_add_char(into, (char)(value >> 8 * (encodings[encoding].big_endian ? unit - 1 - i : i)));
}

size_t encoding_decode(enum encoding encoding, const char *bytes, size_t length, uint32_t *code)
{
    size_t unit = encodings[encoding].unit;
    *code = CODE_INVALID;
    if (encoding == ENCODING_UTF8) {
        size_t size = utf8_decode(bytes, length, code);
        return size ? size : 1;
    }
    if (length < unit)
        return length;
    uint32_t value = read_unit(encoding, bytes);
    uint32_t low = unit == 2 && length >= 4 ? read_unit(encoding, bytes + 2) : 0;
    if (value >> 10 == 0xd800 >> 10 && low >> 10 == 0xdc00 >> 10) {
        *code = 0x10000 + ((value & 0x3ff) << 10 | (low & 0x3ff));
        return 4;
    }
    if (value < 0xd800 || (value > 0xdfff && value < CODE_INVALID))
        *code = value;
    return unit;
}

void encoding_add(enum encoding encoding, struct buf *into, uint32_t code)
{
    size_t unit = encodings[encoding].unit;
    if (encoding == ENCODING_UTF8) {
        utf8_add(into, code);
    } else if (unit == 2 && code > 0xffff) {
        add_unit(encoding, into, 0xd800 | (code - 0x10000) >> 10);
        add_unit(encoding, into, 0xdc00 | (code & 0x3ff));
    } else {
        add_unit(encoding, into, code);
    }
}

static bool is_odd_control(uint32_t code)
{
    return code < ' ' && code != 0x1b && code != 0x1a && (code < '\a' || code > '\r');
}

static bool looks_binary(const char *bytes, size_t length)
{
    size_t end = length < SAMPLE ? length : SAMPLE, odd = 0, zeros = 0, lines = 0;
    /* Zeros after whole lines are padding, as in a sparse or preallocated log. */
    size_t unpadded = end;
    while (unpadded && !bytes[unpadded - 1])
        unpadded--;
    if (unpadded && bytes[unpadded - 1] == '\n')
        end = unpadded;
    for (size_t at = 0; at < end; at++) {
        odd += is_odd_control((unsigned char)bytes[at]);
        zeros += bytes[at] == '\0';
        lines += bytes[at] == '\n';
    }
    if (!zeros)
        return odd >= 4 && odd * 5 > end;
    /* Some exported text files have a few NUL bytes within their lines. */
    return odd * (odd == zeros && lines > 1 ? 10 : 100) > end;
}

static struct text_format find_encoding(const char *bytes, size_t length)
{
    /* The mark of UTF-32LE starts with that of UTF-16LE. */
    for (int encoding = ENCODING_UTF32BE; encoding >= ENCODING_UTF8; encoding--) {
        size_t mark = encodings[encoding].mark_length;
        if (length >= mark && memcmp(bytes, encodings[encoding].mark, mark) == 0)
            return (struct text_format){encoding, mark};
    }
    return (struct text_format){looks_binary(bytes, length) ? ENCODING_BINARY : ENCODING_UTF8};
}

struct text_format text_format_of(const char *bytes, size_t length)
{
    struct text_format format = find_encoding(bytes, length);
    size_t unit = encodings[format.encoding].unit;
    uint32_t previous = 0;
    format.newline = '\n';
    for (size_t at = format.mark; at + unit <= length; at += unit) {
        uint32_t value = read_unit(format.encoding, bytes + at);
        if (value == '\n' || value == '\r')
            format.newline = (char)value;
        if (value == '\n') {
            format.crlf = previous == '\r';
            break;
        }
        previous = value;
    }
    return format;
}
