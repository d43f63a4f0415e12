#include "helpers/web/charset.h"

#include <ctype.h>
#include <errno.h>
#include <iconv.h>
#include <stdio.h>
#include <string.h>
#include <uchardet.h>

#include "base/alloc.h"
#include "base/text.h"
#include "helpers/web/labels.h"

#define DECLARATION_RANGE (64 * KIB)
#define WESTERN "windows-1252"
#define LABEL_MAX 40
#define GUESS_RANGE MIB

static const struct {
    const char *bytes;
    size_t length;
    const char *charset;
} marks[] = {{"\xef\xbb\xbf", 3, "utf-8"},
             {"\xff\xfe\0\0", 4, "utf-32le"},
             {"\0\0\xfe\xff", 4, "utf-32be"},
             {"\xff\xfe", 2, "utf-16le"},
             {"\xfe\xff", 2, "utf-16be"}};

/* The encoding that follows `name` and an equals sign, or NULL. With `any`, a value of any kind is enough. */
static const char *label_after(const char *text, const char *name, bool any)
{
    for (const char *at = text; (at = strcasestr(at, name));) {
        char label[LABEL_MAX] = "";
        at += strlen(name);
        at += strspn(at, " \t\r\n");
        if (*at != '=')
            continue;
        at += 1 + strspn(at + 1, " \t\r\n\"'");
        for (size_t i = 0;
             i + 1 < sizeof label && at[i] && (isalnum((unsigned char)at[i]) || strchr("-_:.", at[i])); i++)
            label[i] = (char)tolower((unsigned char)at[i]);
        return any ? at : label_find(label);
    }
    return NULL;
}

static const char *declared_inside(const struct buf *bytes, bool html)
{
    AUTO_FREE char *start =
        xstrndup(buf_text(bytes), bytes->length < DECLARATION_RANGE ? bytes->length : DECLARATION_RANGE);
    const char *declared = NULL, *meta = NULL;
    for (const char *at = start; !meta && at && (at = strchr(at, '<'));) {
        if (text_after(at, "<!--") || strncasecmp(at, "<script", 7) == 0) {
            at = at[1] == '!' ? strstr(at, "-->") : strcasestr(at, "</script");
            continue;
        }
        size_t length = 1 + strcspn(at + 1, "<>");
        AUTO_FREE char *tag = xstrndup(at, length);
        if (at == start && text_after(tag, "<?xml"))
            declared = label_after(tag, "encoding", false);
        if (html && strncasecmp(tag, "<meta", 5) == 0 && !label_after(tag, " name", true))
            meta = label_after(tag, "charset", false);
        at += length;
    }
    declared = meta ?: declared;
    /* The declaration was readable as ASCII. */
    return declared && text_after(declared, "utf-16") ? "utf-8" : declared;
}

/* The number of bytes that were not valid, or -1 if iconv does not know the charset. */
static ssize_t convert(const char *charset, const char *bytes, size_t length, struct buf *into)
{
    iconv_t converter = iconv_open("UTF-8", charset);
    if (converter == (iconv_t)-1)
        return -1;
    size_t unit = text_after(charset, "utf-16") ? 2 : text_after(charset, "utf-32") ? 4 : 1;
    ssize_t invalid = 0;
    for (bool flushed = false; !flushed;) {
        size_t room = 4 * KIB, left = room;
        char *out = buf_reserve(into, room);
        flushed = !length;
        bool stuck = iconv(converter, flushed ? NULL : (char **)&bytes, &length, &out, &left) == (size_t)-1 &&
                     errno != E2BIG;
        buf_commit(into, room - left);
        if (stuck) {
            size_t skipped = length < unit ? length : unit;
            utf8_add(into, 0xfffd);
            bytes += skipped;
            length -= skipped;
            invalid++;
        }
    }
    iconv_close(converter);
    return invalid;
}

static const char *guess(const struct buf *bytes, struct strv *notes)
{
    if (utf8_valid(bytes->data, bytes->length))
        return "utf-8";
    char name[LABEL_MAX] = "";
    uchardet_t detector = uchardet_new();
    uchardet_handle_data(detector, bytes->data, bytes->length < GUESS_RANGE ? bytes->length : GUESS_RANGE);
    uchardet_data_end(detector);
    const char *found = uchardet_get_charset(detector);
    for (size_t i = 0; i + 1 < sizeof name && found[i]; i++)
        name[i] = (char)tolower((unsigned char)found[i]);
    uchardet_delete(detector);
    const char *charset = label_find(text_equal(name, "uhc")            ? "euc-kr"
                                     : text_equal(name, "mac-cyrillic") ? "x-mac-cyrillic"
                                                                        : name)
                              ?: WESTERN;
    strv_format(notes,
                "The document names no known encoding and is not UTF-8. It was read as %s, which is a guess.",
                charset);
    return charset;
}

void charset_decode(const struct buf *bytes, const char *content_type, bool html, struct buf *into,
                    struct strv *notes)
{
    const char *charset = NULL;
    size_t skipped = 0;
    for (size_t i = 0; i < COUNT(marks) && !charset; i++)
        if (bytes->length >= marks[i].length && memcmp(bytes->data, marks[i].bytes, marks[i].length) == 0) {
            charset = marks[i].charset;
            skipped = marks[i].length;
        }
    charset = charset ?: label_after(content_type, "charset", false) ?: declared_inside(bytes, html) ?: guess(bytes, notes);
    AUTO_BUF struct buf decoded = {0};
    ssize_t invalid = convert(charset, buf_text(bytes) + skipped, bytes->length - skipped, &decoded);
    if (invalid < 0) {
        strv_format(notes, "This system cannot decode %s: characters outside ASCII are lost.", charset);
        buf_add(&decoded, buf_text(bytes) + skipped, bytes->length - skipped);
    } else if (invalid) {
        strv_format(notes, "%zd bytes were not valid %s, and were replaced by U+FFFD.", invalid, charset);
    }
    utf8_add_repaired(into, decoded.data, decoded.length);
}
