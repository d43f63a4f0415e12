#include "tools/files/render.h"

#include <errno.h>
#include <fcntl.h>
#include <sodium.h>
#include <string.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/resolve.h"
#include "base/size.h"
#include "base/text.h"
#include "tools/files/image.h"
#include "tools/terminal/capture.h"
#include "tools/web/document.h"
#include "tools/web/slice.h"

#define ENTRIES_MAX 200000
#define PDF_SECONDS 60
#define NOTEBOOK_VALUES_MAX 250000
#define OUTPUT_MAX (4 * KIB)

static void add_entry(int folder, const char *name, struct buf *text)
{
    struct stat status = {0};
    fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW);
    AUTO_FREE char *target = S_ISLNK(status.st_mode) ? resolve_read_link(folder, name) : NULL;
    text_add_visible(text, name, strlen(name));
    if (target) {
        buf_add_text(text, " -> ");
        text_add_visible(text, target, strlen(target));
    } else if (S_ISREG(status.st_mode)) {
        buf_format(text, "  (%s)", size_format((uint64_t)status.st_size).text);
    }
    buf_add_text(text, S_ISDIR(status.st_mode) ? "/\n" : "\n");
}

int render_folder(const struct tool_path *place, struct buf *text)
{
    AUTO_STRV struct strv names = {0};
    AUTO_CLOSE int fd = place_open_path(place, place->path, O_PATH | O_DIRECTORY);
    AUTO_DIR DIR *folder = fd < 0 ? NULL : folder_open(fd, ".");
    if (!folder)
        return fd < 0 ? fd : -errno;
    for (struct dirent *entry; names.count < ENTRIES_MAX && (entry = folder_next(folder));)
        strv_add(&names, entry->d_name);
    if (names.count == ENTRIES_MAX)
        strv_format(&place->call->result->notes, "only %d of its entries are listed", ENTRIES_MAX);
    strv_sort(&names);
    STRV_FOREACH (name, &names)
        add_entry(fd, name, text);
    return 0;
}

void render_image(const struct tool_path *place, const struct buf *bytes)
{
    struct result *result = place->call->result;
    const char *type = image_type(bytes);
    struct image image = image_inspect(bytes);
    buf_format(&result->text, "%s is an image (%s) of %s", place->given, type,
               size_format((uint64_t)place->status.st_size).text);
    result_set(result, "encoding", json_string("binary"));
    if (place->status.st_size > IMAGE_MAX || bytes->length > IMAGE_MAX || image.width > IMAGE_SIDE_MAX ||
        image.height > IMAGE_SIDE_MAX) {
        buf_format(&result->text,
                   ", and is not shown: the limit is %s, and %d pixels a side. Scale or crop it first.",
                   size_format(IMAGE_MAX).text, IMAGE_SIDE_MAX);
        return;
    }
    /* A provider refuses the whole request over such an image, and again each time that it is sent. */
    if (!image.is_whole) {
        buf_add_text(&result->text, ", and is not shown: it is damaged, or not yet wholly written.");
        return;
    }
    size_t size = sodium_base64_encoded_len(bytes->length, sodium_base64_VARIANT_ORIGINAL);
    AUTO_FREE char *data = sodium_bin2base64(xalloc(size), size, (const unsigned char *)bytes->data,
                                             bytes->length, sodium_base64_VARIANT_ORIGINAL);
    buf_add_char(&result->text, '.');
    result_set(result, "image", json_pack("{ss ss}", "mimeType", type, "data", data));
}

bool render_pdf(struct tool_call *call, const struct buf *bytes, struct buf *text)
{
    struct timed_call timed = timed_call_start(call, PDF_SECONDS);
    AUTO(document_free) struct document document = {.facts = json_object()};
    struct position wanted = {1, SIZE_MAX};
    struct error error;
    const char *pages = argument_string(call, "pages");
    if (pages && slice_parse_pages(pages, &wanted, &error) < 0) {
        result_fail(call->result, STATUS_INVALID, &error);
        return false;
    }
    if (!document_read_pdf(&timed, bytes, &document))
        return false;
    json_t *total = json_object_get(document.facts, "total_pages");
    size_t count = (size_t)json_integer_value(total);
    if (pages && wanted.first_page > count) {
        result_refuse(call->result, STATUS_INVALID, "pages: the document has %zu", count);
        return false;
    }
    const char *whole = buf_text(&document.text),
               *end = slice_find_page(whole, (wanted.last_page < count ? wanted.last_page : count) + 1);
    for (const char *at = slice_find_page(whole, wanted.first_page); at < end; at++)
        if (*at != PAGE_BREAK)
            buf_add_char(text, *at);
    result_set(call->result, "total_pages", json_incref(total));
    strv_format(&call->result->notes, "this is the text of a PDF with %zu page%s", count,
                count == 1 ? "" : "s");
    strv_add_all(&call->result->notes, &document.notes);
    return true;
}

/* A notebook's text is one string, or a list of them. */
static void add_pieces(const json_t *value, const char *separator, struct sink sink)
{
    sink.write(sink.context, json_string_value(value) ?: "", json_string_length(value));
    for (size_t i = 0; i < json_array_size(value); i++) {
        const json_t *piece = json_array_get(value, i);
        sink.write(sink.context, json_string_value(piece) ?: "", json_string_length(piece));
        sink.write(sink.context, separator, strlen(separator));
    }
}

static void end_line(struct buf *text)
{
    if (text->length && text->data[text->length - 1] != '\n')
        buf_add_char(text, '\n');
}

static void add_output(const json_t *output, struct buf *text)
{
    AUTO_CAPTURE struct capture shown = {.limit = OUTPUT_MAX, .clean = true};
    json_t *data = json_object_get(output, "data"), *value;
    const char *type;
    buf_add_text(text, "[Output");
    json_object_foreach (data, type, value)
        if (text_after(type, "image/")) {
            buf_add_text(text, ", with an image that is not shown");
            break;
        }
    buf_add_text(text, "]\n");
    add_pieces(json_object_get(output, "text") ?: json_object_get(data, "text/plain") ?: json_object_get(data, "text/html"), "",
               capture_sink(&shown));
    const json_t *traceback = json_object_get(output, "traceback");
    const char *name = json_string_value(json_object_get(output, "ename"));
    AUTO_JSON json_t *error =
        name ? json_sprintf("%s: %s", name, json_string_value(json_object_get(output, "evalue")) ?: "")
             : NULL;
    add_pieces(json_array_size(traceback) || !error ? traceback : error, "\n", capture_sink(&shown));
    capture_take(&shown, text);
    end_line(text);
}

static void add_source(void *text, const char *bytes, size_t length)
{
    buf_add(text, bytes, length);
}

/* At least as many as the JSON has. Parsed, each takes up to 230 bytes, which no limit on calls covers. */
static size_t count_values(const struct buf *json)
{
    size_t count = 1;
    bool quoted = false;
    for (size_t at = 0; at < json->length; at++) {
        char byte = json->data[at];
        at += byte == '\\';
        quoted ^= byte == '"';
        count += !quoted && (byte == ',' || byte == '[' || byte == '{');
    }
    return count;
}

bool render_notebook(const struct buf *bytes, struct buf *text)
{
    if (count_values(bytes) > NOTEBOOK_VALUES_MAX)
        return false;
    const char *start = text_after(buf_text(bytes), "\xef\xbb\xbf") ?: buf_text(bytes);
    AUTO_JSON json_t *notebook = json_loadb(start, bytes->length - (size_t)(start - buf_text(bytes)),
                                            JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, NULL);
    const json_t *cells = json_object_get(notebook, "cells");
    for (size_t i = 0; i < json_array_size(cells); i++) {
        const json_t *cell = json_array_get(cells, i), *outputs = json_object_get(cell, "outputs");
        AUTO_FREE char *kind = text_visible(web_string(cell, "cell_type"));
        buf_format(text, "[Cell %zu: %s]\n", i + 1, kind);
        add_pieces(json_object_get(cell, "source"), "", (struct sink){add_source, text});
        end_line(text);
        for (size_t j = 0; j < json_array_size(outputs); j++)
            add_output(json_array_get(outputs, j), text);
    }
    return json_is_array(cells);
}
