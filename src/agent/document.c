#include "agent/document.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"

#define BLANKS " \t\r"
#define KEYS_MAX 16

bool document_is_json(const char *path)
{
    return text_ends_with(path, ".json") || text_ends_with(path, ".jsonc");
}

static size_t string_length(const char *text)
{
    size_t length = 1;
    while (text[length] && text[length] != text[0])
        length += 1 + (text[0] == '"' && text[length] == '\\' && text[length + 1]);
    return length + (text[length] != '\0');
}

/* Overwrites comments and final commas with spaces. */
static void make_strict(char *text)
{
    for (char *comma = NULL; *text;) {
        const char *end = text_after(text, "/*") ? strstr(text + 2, "*/") : NULL;
        size_t comment = end ? (size_t)(end + 2 - text) : text_after(text, "//") ? strcspn(text, "\n") : 0;
        memset(text, ' ', comment);
        if (comma && (*text == '}' || *text == ']'))
            *comma = ' ';
        if (!strchr(BLANKS "\n", *text))
            comma = *text == ',' ? text : NULL;
        text += *text == '"' ? string_length(text) : 1;
    }
}

/* Takes a quoted string, or else the text up to one of `ends`. To be freed. */
static char *take_word(const char **at, const char *ends)
{
    const char *start = *at + strspn(*at, BLANKS);
    bool is_quoted = *start == '"' || *start == '\'';
    size_t length = is_quoted ? string_length(start) : strcspn(start, ends);
    *at = start + length + strspn(start + length, BLANKS);
    AUTO_JSON json_t *escaped = *start == '"' ? json_loadb(start, length, JSON_DECODE_ANY, NULL) : NULL;
    return escaped ? xstrdup(json_string_value(escaped))
                   : xstrndup(start + is_quoted, is_quoted && length >= 2 ? length - 2 : length - is_quoted);
}

static void take_keys(const char **at, struct strv *keys)
{
    do
        strv_add_owned(keys, take_word(at, BLANKS ".=]"));
    while (**at == '.' && keys->count < KEYS_MAX && *++*at);
}

static void put(json_t *object, const struct strv *keys, json_t *value)
{
    for (size_t i = 0; i + 1 < keys->count; i++) {
        if (value && !json_is_object(json_object_get(object, keys->items[i])))
            json_object_set_new(object, keys->items[i], json_object());
        object = json_object_get(object, keys->items[i]);
    }
    if (value)
        json_object_set_new(object, keys->count ? keys->items[keys->count - 1] : "", value);
    else if (keys->count)
        json_object_del(object, keys->items[keys->count - 1]);
}

static json_t *read_lines(const char *text)
{
    json_t *document = json_object();
    AUTO_STRV struct strv lines = {0}, table = {0};
    strv_split(&lines, text, '\n');
    STRV_FOREACH (line, &lines) {
        AUTO_STRV struct strv keys = {0};
        const char *at = line + strspn(line, BLANKS);
        at = text_after(at, "export ") ?: at;
        if (*at == '[') {
            at += strspn(at, "[");
            strv_free(&table);
            take_keys(&at, &table);
            continue;
        }
        strv_add_all(&keys, &table);
        take_keys(&at, &keys);
        if (*at++ != '=' || keys.items[table.count][0] == '#')
            continue;
        AUTO_FREE char *value = take_word(&at, BLANKS);
        put(document, &keys, json_text(value));
    }
    return document;
}

json_t *document_read(const char *path, const char *text, size_t length, json_error_t *fault)
{
    AUTO_FREE char *copy = xstrndup(text, length);
    char *start = (char *)text_after(copy, "\xef\xbb\xbf") ?: copy;
    if (!document_is_json(path))
        return read_lines(start);
    json_t *strict = json_loads(start, 0, NULL);
    if (!strict)
        make_strict(start);
    return strict                                                       ? strict
           : start[strspn(start, BLANKS "\n")] || strlen(copy) < length ? json_loads(start, 0, fault)
                                                                        : json_object();
}

json_t *document_get(const json_t *document, const char *field)
{
    AUTO_STRV struct strv keys = {0};
    json_t *value = (json_t *)document;
    strv_split(&keys, field, '/');
    STRV_FOREACH (key, &keys) {
        AUTO_FREE char *name = text_after(key, "${") ? xstrndup(key + 2, strcspn(key + 2, "}")) : NULL;
        value = json_object_get(value, name ? json_string_value(json_object_get(document, name)) : key);
    }
    return value;
}

void document_set(json_t *document, const char *field, json_t *value)
{
    AUTO_STRV struct strv keys = {0};
    strv_split(&keys, field, '/');
    put(document, &keys, value);
}

void document_copy(json_t *document, const json_t *source, const char *field, const char *workspace)
{
    AUTO_STRV struct strv parts = {0}, keys = {0};
    strv_split(&parts, field, '/');
    STRV_FOREACH (part, &parts) {
        const char *key = text_equal(part, "${workspace}") ? workspace : part;
        strv_add(&keys, key);
        source = json_object_get(source, key);
    }
    put(document, &keys, json_deep_copy(source));
}
