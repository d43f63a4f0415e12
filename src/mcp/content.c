/* Some clients show a model `content`, some `structuredContent` and some both, so each has the whole answer.
 * The result object holds a command's output twice, in `text` and in the streams: here a long stream is left
 * out of its `text`. */
#include <string.h>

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

json_t *content_from_result(const struct result *result)
{
    json_t *object = result_json(result);
    json_t *content = json_pack("[{ss sO}]", "type", "text", "text", json_object_get(object, "text"));
    leave_out(object, "stdout");
    leave_out(object, "stderr");
    return json_pack("{so so sb}", "content", content, "structuredContent", object, "isError",
                     result->status != STATUS_OK);
}
