#include "helpers/web/charset.h"

#include <ctype.h>
#include <errno.h>
#include <iconv.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"

#define DECLARATION_RANGE (64 * KIB)
#define CONVINCING_CHARACTERS 8
#define WESTERN "windows-1252"

struct label {
    char text[40];
};

static const struct {
    const char *bytes;
    size_t length;
    const char *charset;
} marks[] = {{"\xef\xbb\xbf", 3, "utf-8"},
             {"\xff\xfe\0\0", 4, "utf-32le"},
             {"\0\0\xfe\xff", 4, "utf-32be"},
             {"\xff\xfe", 2, "utf-16le"},
             {"\xfe\xff", 2, "utf-16be"}};

/* On the web, these labels stand for a larger encoding than the one that iconv knows by the name. */
static const char *const aliases[][2] = {
    {"utf8", "utf-8"},
    {"iso-8859-1", WESTERN},
    {"iso8859-1", WESTERN},
    {"iso_8859-1", WESTERN},
    {"latin1", WESTERN},
    {"latin-1", WESTERN},
    {"us-ascii", WESTERN},
    {"ascii", WESTERN},
    {"cp1252", WESTERN},
    {"iso-8859-9", "windows-1254"},
    {"tis-620", "cp874"},
    {"gb2312", "gb18030"},
    {"gbk", "gb18030"},
    {"x-gbk", "gb18030"},
    {"shift_jis", "cp932"},
    {"shift-jis", "cp932"},
    {"sjis", "cp932"},
    {"x-sjis", "cp932"},
    {"euc-jp", "euc-jp-ms"},
    {"euc-kr", "cp949"},
    {"ks_c_5601-1987", "cp949"},
    {"big5", "big5-hkscs"},
    {"iso-8859-8-i", "iso-8859-8"},
    {"x-mac-roman", "macintosh"},
    {"utf-16", "utf-16le"},
};

/* The value after `name` and an equals sign; empty if there is none. */
static struct label label_after(const char *text, const char *name)
{
    struct label label = {""};
    for (const char *at = text; !label.text[0] && (at = strcasestr(at, name));) {
        at += strlen(name);
        at += strspn(at, " \t\r\n");
        if (*at != '=')
            continue;
        at += 1 + strspn(at + 1, " \t\r\n\"'");
        for (size_t i = 0;
             i + 1 < sizeof label.text && at[i] && (isalnum((unsigned char)at[i]) || strchr("-_", at[i]));
             i++)
            label.text[i] = (char)tolower((unsigned char)at[i]);
    }
    for (size_t i = 0; i < COUNT(aliases); i++)
        if (text_equal(label.text, aliases[i][0]))
            snprintf(label.text, sizeof label.text, "%s", aliases[i][1]);
    return label;
}

static struct label declared_inside(const struct buf *bytes, bool html)
{
    AUTO_FREE char *start =
        xstrndup(buf_text(bytes), bytes->length < DECLARATION_RANGE ? bytes->length : DECLARATION_RANGE);
    struct label label = {""};
    for (const char *at = start; at && (at = strchr(at, '<'));) {
        if (text_after(at, "<!--") || strncasecmp(at, "<script", 7) == 0) {
            at = at[1] == '!' ? strstr(at, "-->") : strcasestr(at, "</script");
            continue;
        }
        size_t length = 1 + strcspn(at + 1, "<>");
        AUTO_FREE char *tag = xstrndup(at, length);
        if (at == start && text_after(tag, "<?xml"))
            label = label_after(tag, "encoding");
        bool declares = html && strncasecmp(tag, "<meta", 5) == 0 && !label_after(tag, " name").text[0];
        struct label meta = declares ? label_after(tag, "charset") : (struct label){""};
        if (meta.text[0]) {
            label = meta;
            break;
        }
        at += length;
    }
    return label;
}

/* UTF-16 without a mark shows by the zero halves of its first characters. */
static const char *unmarked_utf16(const struct buf *bytes)
{
    size_t zeros[2] = {0}, pairs = bytes->length < 64 ? bytes->length / 2 : 32;
    for (size_t i = 0; i < 2 * pairs; i++)
        zeros[i % 2] += !bytes->data[i];
    return zeros[1] > pairs / 2 && !zeros[0]   ? "utf-16le"
           : zeros[0] > pairs / 2 && !zeros[1] ? "utf-16be"
                                               : NULL;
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

/* Text in another encoding is hardly ever valid UTF-8 by chance, so the bytes outweigh a wrong label. */
static const char *weigh(const struct buf *bytes, const char *declared, struct strv *notes)
{
    size_t wide = 0, invalid = 0;
    if (text_after(declared, "utf-16") || text_after(declared, "utf-32"))
        return declared;
    for (size_t at = 0, size; at < bytes->length; at += size ? size : 1) {
        size = utf8_decode(bytes->data + at, bytes->length - at, NULL);
        wide += size > 1;
        invalid += !size;
    }
    if (declared[0] && !text_equal(declared, "utf-8")) {
        if (invalid || wide < (text_equal(declared, WESTERN) ? 1 : CONVINCING_CHARACTERS))
            return declared;
        strv_format(notes, "The document is labelled as %s but is valid UTF-8, and was read as UTF-8.",
                    declared);
    }
    if (invalid <= wide)
        return "utf-8";
    strv_format(notes,
                "The document %s is not UTF-8. It was read as " WESTERN
                ", so letters outside ASCII may be wrong.",
                declared[0] ? "is labelled as UTF-8 but" : "names no known encoding and");
    return WESTERN;
}

static bool is_known(const struct label *label)
{
    AUTO_BUF struct buf nothing = {0};
    return label->text[0] && convert(label->text, "", 0, &nothing) == 0;
}

static bool keeps_ascii(const struct label *label)
{
    static const char sample[] = "<meta a+b>";
    AUTO_BUF struct buf read = {0};
    return convert(label->text, sample, strlen(sample), &read) == 0 && text_equal(buf_text(&read), sample);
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
    struct label label = label_after(content_type, "charset");
    if (!is_known(&label)) {
        label = declared_inside(bytes, html);
        /* The declaration was readable as ASCII, so it is wrong if it names an encoding that is not. */
        if (!keeps_ascii(&label))
            label = (struct label){""};
    }
    if (!charset)
        charset = unmarked_utf16(bytes);
    if (!charset)
        charset = weigh(bytes, is_known(&label) ? label.text : "", notes);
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
