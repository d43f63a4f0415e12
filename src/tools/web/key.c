#include "tools/web/key.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "audit/redact.h"
#include "base/alloc.h"
#include "base/text.h"

#define TAG_MAX 200

/* Each of these gives the length of what it finds at the start of `text`, or 0. */

static size_t match_separator(const char *text)
{
    unsigned char first = (unsigned char)text[0];
    if (first != '<')
        return first && (first <= ' ' || first >= 0x7f);
    for (size_t i = 1; i < TAG_MAX && text[i] && text[i] != '<'; i++)
        if (text[i] == '>')
            return i + 1;
    return 0;
}

static size_t match_character(const char *text, char wanted)
{
    if (text[0] == '%' || text[0] == '&') {
        char escapes[3][16];
        (void)snprintf(escapes[0], sizeof escapes[0], "%%%02x", (unsigned)wanted);
        (void)snprintf(escapes[1], sizeof escapes[1], "&#x%x;", (unsigned)wanted);
        (void)snprintf(escapes[2], sizeof escapes[2], "&#%u;", (unsigned)wanted);
        for (size_t i = 0; i < COUNT(escapes); i++)
            if (strncasecmp(text, escapes[i], strlen(escapes[i])) == 0)
                return strlen(escapes[i]);
    }
    return text[0] == wanted;
}

static size_t match_key(const char *text, const char *key)
{
    /* A key may itself hold what looks like an escape. */
    if (text_after(text, key))
        return strlen(key);
    size_t length = 0;
    while (*key) {
        size_t step = match_character(text + length, *key);
        if (step)
            key++;
        else if (length)
            step = match_separator(text + length);
        if (!step)
            return 0;
        length += step;
    }
    return length;
}

char *without_key(const char *text, const char *key)
{
    struct buf clean = {0};
    while (*text) {
        size_t length = key ? match_key(text, key) : 0;
        if (length)
            buf_add_text(&clean, REDACTED);
        else
            buf_add_char(&clean, *text);
        text += length ? length : 1;
    }
    return buf_take(&clean);
}
