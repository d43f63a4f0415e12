#include "tools/files/ripgrep.h"

#include <fnmatch.h>
#include <inttypes.h>
#include <limits.h>
#include <sodium.h>
#include <string.h>

#include "base/alloc.h"
#include "base/json.h"
#include "base/path.h"
#include "base/text.h"

/* A multiple of 4, so that base64 that was cut still decodes. */
#define STRING_MAX (64 * KIB)
#define MESSAGE_MAX (4 * STRING_MAX)
#define LINE_SHOWN 400
#define DIAGNOSTIC_MAX 1024

static bool keep_in_string(struct shrinker *shrinker, char byte)
{
    bool plain = !shrinker->escaped && !shrinker->hex_digits;
    if (plain && byte == '"') {
        shrinker->in_string = shrinker->cutting = false;
        return true;
    }
    if (plain && shrinker->string_length >= STRING_MAX && (byte & 0xc0) != 0x80)
        shrinker->cutting = true;
    shrinker->hex_digits = shrinker->escaped && byte == 'u' ? 4
                           : shrinker->hex_digits           ? shrinker->hex_digits - 1
                                                            : 0;
    shrinker->escaped = plain && byte == '\\';
    shrinker->string_length++;
    return !shrinker->cutting;
}

static bool keep(struct shrinker *shrinker, char byte)
{
    if (shrinker->in_string)
        return keep_in_string(shrinker, byte) && !shrinker->past_first;
    if (byte == '"') {
        shrinker->in_string = true;
        shrinker->string_length = 0;
    } else if (byte == '[' || byte == ']') {
        *shrinker = (struct shrinker){.in_array = byte == '['};
    } else if (byte == '{' || byte == '}') {
        shrinker->depth += byte == '{' ? 1U : -1U;
    } else if (byte == ',' && shrinker->in_array && !shrinker->depth) {
        shrinker->past_first = true;
    }
    return !shrinker->past_first;
}

/* ripgrep gives {"text": ...}, or {"bytes": base64} for what is not UTF-8. */
static void add_data(struct buf *into, const json_t *data)
{
    const json_t *text = json_object_get(data, "text"), *encoded = json_object_get(data, "bytes");
    size_t length = json_string_length(encoded), decoded = 0;
    buf_add(into, json_string_value(text), json_string_length(text));
    if (length &&
        sodium_base642bin((unsigned char *)buf_reserve(into, length), length, json_string_value(encoded),
                          length, NULL, &decoded, NULL, sodium_base64_VARIANT_ORIGINAL) == 0)
        buf_commit(into, decoded);
}

static void add_path(const struct page *page, struct buf *into, const char *path)
{
    const char *shorter = text_after(path, "./");
    AUTO_FREE char *whole = path_join(page->prefix, shorter ? shorter : path);
    /* Otherwise it would stand for HOME. */
    buf_add_text(into, whole[0] == '~' ? "./" : "");
    text_add_visible(into, whole, strlen(whole));
}

/* Of a long line, the part around its first match. */
static void add_excerpt(struct buf *into, const json_t *data)
{
    AUTO_BUF struct buf line = {0};
    add_data(&line, json_object_get(data, "lines"));
    size_t length = line.length, start = 0;
    while (length && (line.data[length - 1] == '\n' || line.data[length - 1] == '\r'))
        length--;
    size_t end = length;
    const json_t *first = json_array_get(json_object_get(data, "submatches"), 0);
    size_t match = (size_t)json_integer_value(json_object_get(first, "start"));
    if (length > LINE_SHOWN) {
        start =
            match > LINE_SHOWN / 2 && match < length ? utf8_boundary(line.data, match - LINE_SHOWN / 2) : 0;
        end = length - start > LINE_SHOWN ? utf8_boundary(line.data, start + LINE_SHOWN) : length;
    }
    buf_add_text(into, start ? "[...]" : "");
    utf8_add_repaired(into, line.data + start, end - start);
    if (end < length && match >= length)
        buf_format(into, "[... the match is at byte %zu of this line]", match + 1);
    else if (end < length)
        buf_add_text(into, "[...]");
}

static void add_line(const struct page *page, struct buf *into, const json_t *data, int64_t number, char mark)
{
    add_path(page, into, buf_text(&page->path));
    buf_format(into, "%c%" PRId64 "%c", mark, number, mark);
    add_excerpt(into, data);
    buf_add_char(into, '\n');
}

/* Counts a result, and tells whether it is on the page. */
static bool count_result(struct page *page)
{
    if (page->skipped < page->offset) {
        page->skipped++;
        return false;
    }
    page->more = page->shown == page->limit || page->text.length >= PAGE_BYTES;
    page->shown += !page->more;
    return !page->more;
}

static void take_match(struct page *page, const json_t *data, int64_t number)
{
    if (count_result(page)) {
        int64_t first = page->before.length ? page->before_line : number;
        if (page->context && page->text.length && (!page->line || first - 1 != page->line))
            buf_add_text(&page->text, "--\n");
        buf_add(&page->text, page->before.data, page->before.length);
        add_line(page, &page->text, data, number, ':');
        page->match_line = page->line = number;
    }
    buf_truncate(&page->before, 0);
}

static void take_context(struct page *page, const json_t *data, int64_t number)
{
    if (page->match_line && number - page->match_line <= page->context &&
        page->text.length < 2 * PAGE_BYTES) {
        add_line(page, &page->text, data, number, '-');
        page->line = number;
    } else if (page->before.length < PAGE_BYTES) {
        if (!page->before.length)
            page->before_line = number;
        add_line(page, &page->before, data, number, '-');
    }
}

static void take_message(struct page *page)
{
    AUTO_JSON json_t *message =
        json_loadb(buf_text(&page->message), page->message.length, JSON_ALLOW_NUL, NULL);
    const char *type = json_string_value(json_object_get(message, "type"));
    const json_t *data = json_object_get(message, "data");
    int64_t number = json_integer_value(json_object_get(data, "line_number"));
    if (text_equal(type, "begin")) {
        buf_truncate(&page->path, 0);
        add_data(&page->path, json_object_get(data, "path"));
        buf_truncate(&page->path, PATH_MAX);
        buf_truncate(&page->before, 0);
        page->match_line = page->line = 0;
    } else if (text_equal(type, "match") && number > 0) {
        take_match(page, data, number);
    } else if (text_equal(type, "context") && number > 0) {
        take_context(page, data, number);
    } else if (text_equal(type, "summary")) {
        page->searched = true;
    }
}

static void take_file(struct page *page)
{
    const char *path = buf_text(&page->message), *glob = page->name_glob;
    page->searched = true;
    if (glob && fnmatch(glob, strchr(glob, '/') ? path : path_name(path), 0) != 0)
        return;
    if (count_result(page)) {
        add_path(page, &page->text, path);
        buf_add_char(&page->text, '\n');
    }
}

void page_write(struct page *page, const char *bytes, size_t length)
{
    for (size_t at = 0; at < length && !page->more; at++) {
        if (bytes[at] == (page->files ? '\0' : '\n')) {
            (page->files ? take_file : take_message)(page);
            buf_truncate(&page->message, 0);
            page->shrinker = (struct shrinker){0};
        } else if (page->files ? page->message.length < PATH_MAX
                               : keep(&page->shrinker, bytes[at]) && page->message.length < MESSAGE_MAX) {
            buf_add_char(&page->message, bytes[at]);
        }
    }
}

static void count_skipped(const struct page *page, struct skipped *skipped, const char *path)
{
    struct buf name = {0};
    if (skipped->count++ >= SKIPPED_NAMED)
        return;
    add_path(page, &name, path);
    strv_add_owned(&skipped->names, buf_take(&name));
}

/* Only --debug tells what the ignore files left out. Should its wording change, the names are lost, and the
 * caller's general notice remains. */
static void take_diagnostic(struct page *page)
{
    const char *whole = buf_text(&page->diagnostic), *line = text_after(whole, "rg: ");
    line = line ? line : whole;
    if (text_after(line, "DEBUG|")) {
        const char *start = strstr(line, ": ignoring ");
        const char *end =
            start ? strstr(start + strlen(": ignoring "), ": Ignore(IgnoreMatch(Gitignore(") : NULL;
        if (!end)
            return;
        start += strlen(": ignoring ");
        AUTO_FREE char *path = xstrndup(start, (size_t)(end - start));
        count_skipped(page, &page->ignored, path);
        return;
    }
    if (strstr(line, "(os error "))
        count_skipped(page, &page->errors, line);
    if (page->complaint.length < DIAGNOSTIC_MAX)
        buf_format(&page->complaint, "%s%s", page->complaint.length ? "\n" : "", line);
}

void page_write_diagnostics(struct page *page, const char *bytes, size_t length)
{
    for (size_t at = 0; at < length; at++) {
        if (bytes[at] == '\n') {
            take_diagnostic(page);
            buf_truncate(&page->diagnostic, 0);
        } else if (page->diagnostic.length < DIAGNOSTIC_MAX) {
            buf_add_char(&page->diagnostic, bytes[at]);
        }
    }
}

void page_free(struct page *page)
{
    struct buf *buffers[] = {&page->text,       &page->complaint, &page->message,
                             &page->diagnostic, &page->path,      &page->before};
    for (size_t i = 0; i < COUNT(buffers); i++)
        buf_free(buffers[i]);
    strv_free(&page->ignored.names);
    strv_free(&page->errors.names);
}
