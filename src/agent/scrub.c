#include "agent/scrub.h"

#include <string.h>

#include "agent/document.h"
#include "audit/redact.h"
#include "audit/secrets.h"
#include "base/alloc.h"
#include "base/text.h"
#include "model/token.h"

static bool is_secret(const char *name, const char *value)
{
    return secret_name((struct word){name, strlen(name)}) == SECRECY_CERTAIN ||
           token_prefix(value, strlen(value));
}

/* Redacts a list of strings as a command's words, in which a flag can announce a secret. */
static void scrub_words(json_t *list)
{
    json_t *item;
    size_t index;
    json_array_foreach (list, index, item)
        if (!json_is_string(item))
            return;
    AUTO_JSON json_t *clean = json_array_size(list) ? redact_json(list, DOCUMENT_SIZE_MAX) : NULL;
    if (clean && json_array_clear(list) == 0)
        json_array_extend(list, clean);
}

void scrub_known(json_t *value, const char *secret)
{
    const char *name, *text = json_string_value(value);
    json_t *item;
    size_t index;
    json_object_foreach (value, name, item)
        scrub_known(item, secret);
    json_array_foreach (value, index, item)
        scrub_known(item, secret);
    AUTO_BUF struct buf clean = {0};
    for (const char *at; text && (at = strstr(text, secret)); text = at + strlen(secret))
        buf_format(&clean, "%.*s" REDACTED, (int)(at - text), text);
    if (clean.length) {
        buf_add_text(&clean, text);
        json_string_setn(value, clean.data, clean.length);
    }
}

void scrub_json(json_t *value, struct strv *places)
{
    const char *name;
    json_t *item;
    void *next;
    size_t index;
    json_object_foreach_safe(value, next, name, item)
    {
        const char *text = json_string_value(item);
        AUTO_JSON json_t *before = json_is_object(item) ? NULL : json_deep_copy(item);
        bool is_whole = text && text[0] != '$' && text[0] != '{' && is_secret(name, text);
        size_t known = places->count;
        if (!is_whole)
            scrub_json(item, places);
        if (is_whole || (before && known == places->count && !json_equal(before, item)))
            strv_add(places, name);
        if (is_whole)
            json_object_del(value, name);
    }
    scrub_words(value);
    json_array_foreach (value, index, item)
        scrub_json(item, places);
    AUTO_BUF struct buf clean = {0};
    if (json_is_string(value)) {
        redact_text(&clean, json_string_value(value), json_string_length(value));
        json_string_setn(value, buf_text(&clean), clean.length);
    }
}

/* The length of the line's start up to the end of a list, if its value is one. Adds that, redacted. */
static size_t copy_list(struct buf *clean, const char *line, size_t name, size_t length)
{
    json_error_t read;
    AUTO_JSON json_t *list =
        line[name] == '=' ? json_loadb(line + name + 1, length - name - 1, JSON_DISABLE_EOF_CHECK, &read)
                          : NULL;
    if (!json_is_array(list))
        return 0;
    AUTO_JSON json_t *original = json_deep_copy(list);
    scrub_words(list);
    if (json_equal(list, original))
        return 0;
    redact_text(clean, line, name + 1);
    json_add_compact(clean, list);
    return name + 1 + (size_t)read.position;
}

/* A line such as env_key = "API_KEY" names a variable, and holds no secret. */
char *scrub_text(const char *text, struct strv *places)
{
    struct buf clean = {0};
    for (size_t number = 1; *text; number++) {
        size_t length = strcspn(text, "\n"), name = strcspn(text, "=\n"), start = clean.length;
        length += text[length] != '\0';
        AUTO_FREE char *left = xstrndup(text, name);
        bool names_variable = !strchr(left, '#') && (strstr(left, "env_key") || strstr(left, "env_var"));
        size_t done = names_variable ? strcspn(text, "#\n") : copy_list(&clean, text, name, length);
        if (names_variable)
            buf_add(&clean, text, done);
        redact_text(&clean, text + done, length - done);
        if (clean.length - start != length || memcmp(buf_text(&clean) + start, text, length) != 0)
            strv_format(places, "line %zu", number);
        text += length;
    }
    return buf_take(&clean);
}
