#include <string.h>

#include "base/text.h"
#include "tools/builtin.h"
#include "tools/files/encoding.h"
#include "tools/files/recode.h"
#include "tools/files/save.h"

static bool is_legacy(const struct buf *old)
{
    return old->length && text_format_of(old->data, old->length).encoding == ENCODING_UTF8 &&
           !utf8_valid(old->data, utf8_boundary(old->data, old->length - 1));
}

/* They would be stored as they are written, in the place of the characters that they are part of. */
static bool refuse_byte_marks(struct tool_call *call, const struct buf *old)
{
    const char *mark = is_legacy(old) ? argument_string(call, "content") : "";
    while (*mark && !byte_mark_read(mark))
        mark++;
    if (*mark)
        result_refuse(call->result, STATUS_INVALID,
                      "%.*s stands for a byte of the file, and nothing was changed. Read the file with its "
                      "encoding, or use patch",
                      BYTE_MARK_LENGTH, mark);
    return *mark;
}

static void note_format_change(struct tool_call *call, const struct buf *old, const char *content,
                               size_t length)
{
    struct strv *notes = &call->result->notes;
    struct text_format before = text_format_of(buf_text(old), old->length),
                       after = text_format_of(content, length);
    bool was_other = is_legacy(old);
    if (!recode_encoding(call) &&
        (was_other || (before.encoding != ENCODING_UTF8 && before.encoding != ENCODING_BINARY)))
        strv_format(notes, "the file was %s and is now UTF-8; patch keeps an encoding",
                    was_other ? "in another encoding" : encoding_name(before.encoding));
    else if (!recode_encoding(call) && before.encoding == ENCODING_BINARY)
        strv_add(notes, "the file was binary, or UTF-16 without a byte-order mark, and is now UTF-8");
    else if (before.mark && !after.mark)
        strv_add(notes, "the file had a byte-order mark and now has none; patch keeps one");
    else if (before.mark && before.encoding != after.encoding)
        strv_format(notes, "the file was %s and is now %s; patch keeps an encoding",
                    encoding_name(before.encoding), encoding_name(after.encoding));
    const char *given = argument_string(call, "content");
    if (before.crlf && strchr(given, '\n') && !text_format_of(given, strlen(given)).crlf)
        strv_add(notes, "its lines ended in CRLF and now end in LF; patch keeps line endings");
}

static void run(struct tool_call *call)
{
    const char *path = argument_string(call, "path"), *content = argument_string(call, "content");
    AUTO_BUF struct buf encoded = {0};
    size_t length = strlen(content);
    if (recode_encoding(call)) {
        if (!recode_encode(call, &(struct buf){(char *)content, length}, &encoded))
            return;
        content = buf_text(&encoded);
        length = encoded.length;
    }
    AUTO_CHANGE struct file_change change = {0};
    if (!change_begin(call, path, CHANGE_WRITE, &change) || refuse_byte_marks(call, &change.content) ||
        !change_write(&change, content, length))
        return;
    call->result->status = STATUS_OK;
    buf_format(&call->result->text, "%s %s (%zu byte%s).", change.place.exists ? "Replaced" : "Created", path,
               length, length == 1 ? "" : "s");
    note_format_change(call, &change.content, content, length);
}

static int describe(const struct tool_call *call, struct tool_intent *intent, struct error *error)
{
    struct buf preview = {0};
    tool_intend_path(call, "write_file", argument_string(call, "path"), CAP_WORKSPACE_WRITE, intent);
    tool_add_preview(&preview, "+", argument_string(call, "content"));
    intent->preview = buf_take(&preview);
    return recode_check(call, error);
}

static const struct parameter parameters[] = {
    {"path", PATH_PARAMETER, .required = true},
    {"content", PARAMETER_STRING, "All of the new content.", .required = true, .maximum = EDIT_MAX,
     .content = true},
    {ENCODING_PARAMETER},
    {0},
};

const struct tool write_file_tool = {
    .name = "write_file",
    .title = "Write a file",
    .description =
        "Creates a file in the workspace, with any missing folders, or replaces all of its content. It "
        "refuses if the file has changed since you read it. To change a part of a file, use patch.",
    .parameters = parameters,
    .destructive = true,
    .idempotent = true,
    .describe = describe,
    .run = run,
};
