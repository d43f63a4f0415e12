/* Some clients show a model `content`, some `structuredContent` and some both, so each has the whole answer.
 * The result object holds a command's output twice, in `text` and in the streams: here a long stream is left
 * out of its `text`. */
#include <string.h>

#include "base/text.h"
#include "mcp/internal.h"

#define REPEATED_BYTES_MAX 512

static void leave_out(json_t *object, const char *stream)
{
    const json_t *output = json_object_get(object, stream), *text = json_object_get(object, "text");
    size_t length = json_string_length(output);
    if (length <= REPEATED_BYTES_MAX)
        return;
    const char *whole = json_string_value(text);
    const char *found = memmem(whole, json_string_length(text), json_string_value(output), length);
    if (!found)
        return;
    AUTO_BUF struct buf rest = {0};
    buf_add(&rest, whole, (size_t)(found - whole));
    buf_format(&rest, "[see the %s field]\n%s", stream, found + length);
    json_object_set_new(object, "text", json_bytes(rest.data, rest.length));
}

/* After output, success goes without saying. */
static json_t *compact_text(const struct result *result, const json_t *text)
{
    static const char success[] = "[exit code 0]";
    const char *whole = json_string_value(text);
    bool is_plain =
        result->ran && (result->out.length || result->err.length) && text_ends_with(whole, success);
    return json_stringn(whole, json_string_length(text) - (is_plain ? strlen(success) : 0));
}

json_t *content_from_result(const struct result *result, bool compact)
{
    AUTO_JSON json_t *object = result_json(result);
    json_t *text = json_object_get(object, "text"), *image = json_object_get(object, "image");
    json_t *content = json_pack("[{ss so}]", "type", "text", "text",
                                compact ? compact_text(result, text) : json_incref(text));
    if (image) {
        json_array_append_new(content, json_pack("{ss sO sO}", "type", "image", "mimeType",
                                                 json_object_get(image, "mimeType"), "data",
                                                 json_object_get(image, "data")));
        json_object_del(object, "image");
    }
    bool failed = result->status != STATUS_OK;
    if (compact)
        return json_pack("{so so*}", "content", content, "isError", failed ? json_true() : NULL);
    leave_out(object, "stdout");
    leave_out(object, "stderr");
    return json_pack("{so sO sb}", "content", content, "structuredContent", object, "isError", failed);
}
