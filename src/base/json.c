#include "base/json.h"

#include <errno.h>
#include <string.h>

#include "base/text.h"

json_t *json_bytes(const char *bytes, size_t length)
{
    AUTO_BUF struct buf repaired = {0};
    utf8_add_repaired(&repaired, bytes, length);
    return json_stringn_nocheck(buf_text(&repaired), repaired.length);
}

json_t *json_text(const char *text)
{
    return text ? json_bytes(text, strlen(text)) : json_null();
}

json_t *json_texts(const struct strv *list)
{
    json_t *array = json_array();
    STRV_FOREACH (text, list)
        json_array_append_new(array, json_text(text));
    return array;
}

static int append(const char *bytes, size_t length, void *into)
{
    buf_add(into, bytes, length);
    return 0;
}

void json_add_compact(struct buf *into, const json_t *value)
{
    if (json_dump_callback(value, append, into, JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(12)) < 0)
        abort();
}

int json_read_file_text(const char *name, const char *text, size_t length, const char *step,
                        json_t **document, struct error *error)
{
    if (length >= 3 && memcmp(text, "\xef\xbb\xbf", 3) == 0) {
        text += 3;
        length -= 3;
    }
    if (length >= 2 &&
        (memcmp(text, "\xff\xfe", 2) == 0 || memcmp(text, "\xfe\xff", 2) == 0 || !text[0] || !text[1]))
        return error_set(error, EILSEQ, step, "%s: is UTF-16 or UTF-32; save it as UTF-8", name);
    size_t blank = 0;
    while (blank < length && text[blank] && strchr(" \t\r\n", text[blank]))
        blank++;
    if (blank == length)
        return error_set(error, EINVAL, step, "%s: is empty; the least is {\"version\": 1}", name);
    json_error_t syntax;
    *document = json_loadb(text, length, JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, &syntax);
    if (!*document)
        return error_set(error, EINVAL, step, "%s:%d:%d: %s", name, syntax.line, syntax.column, syntax.text);
    return 0;
}
