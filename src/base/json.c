#include "base/json.h"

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
