/* $'...' strings. */
#include <string.h>

#include "base/text.h"
#include "shell/parser.h"

/* Reads up to `most` digits, and returns how many there were. */
static unsigned read_number(const char **at, unsigned base, unsigned most, uint32_t *value)
{
    static const char digits[] = "0123456789abcdef";
    unsigned count = 0;
    for (*value = 0; count < most; count++, (*at)++) {
        const char *digit = memchr(digits, **at >= 'A' && **at <= 'F' ? **at - 'A' + 'a' : **at, base);
        if (!digit)
            break;
        *value = *value * base + (uint32_t)(digit - digits);
    }
    return count;
}

/* Decodes what follows a backslash, and returns where it ends. */
static const char *decode(const char *at, const char *end, struct buf *into)
{
    static const char letters[] = "abeEfnrtv\\'\"?", meanings[] = "\a\b\033\033\f\n\r\t\v\\'\"?";
    const char *letter = strchr(letters, *at), *after = at + 1;
    uint32_t value;
    if (letter) {
        buf_add_char(into, meanings[letter - letters]);
    } else if (*at == 'x' && read_number(&after, 16, 2, &value)) {
        buf_add_char(into, (char)value);
    } else if ((*at == 'u' || *at == 'U') && read_number(&after, 16, *at == 'u' ? 4 : 8, &value)) {
        utf8_add(into, value <= 0x10ffff ? value : 0xfffd);
    } else if (*at == 'c' && after < end) {
        buf_add_char(into, (char)(*after++ & 0x1f));
    } else if (*at >= '0' && *at <= '7') {
        after = at;
        read_number(&after, 8, 3, &value);
        buf_add_char(into, (char)value);
    } else {
        buf_add(into, at - 1, 2);
    }
    return after;
}

void read_ansi_quoted(struct parser *parser)
{
    const char *end = parser->at;
    while (*end && *end != '\'')
        end += *end == '\\' && end[1] ? 2 : 1;
    if (!*end) {
        parser_fail(parser, "a quote is not closed");
        return;
    }
    size_t start = parser->text.length;
    for (const char *at = parser->at; at < end;) {
        if (*at == '\\' && at + 1 < end)
            at = decode(at + 1, end, &parser->text);
        else
            buf_add_char(&parser->text, *at++);
    }
    /* An escaped NUL ends the string, but not the word. */
    buf_truncate(&parser->text, start + strlen(buf_text(&parser->text) + start));
    parser->at = end + 1;
}
