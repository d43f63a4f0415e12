#include <errno.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "tools/builtin.h"
#include "tools/files/edit.h"
#include "tools/files/near_miss.h"
#include "tools/files/recode.h"
#include "tools/files/save.h"

static void add_lines(struct buf *text, const struct edit *edit)
{
    buf_add_text(text, edit->matches == 1 ? "line" : "lines");
    for (size_t i = 0; i < edit->matches && i < EDIT_LINES_LISTED; i++)
        buf_format(text, "%s %zu", i ? "," : "", edit->lines[i]);
    if (edit->matches > EDIT_LINES_LISTED)
        buf_add_text(text, " and more");
}

static void refuse_no_match(const struct edit *edit, const char *path, struct result *result)
{
    result_refuse(result, STATUS_NOT_FOUND,
                  "old_string is not in %s. It must match exactly, white space included", path);
    near_misses_add(&result->text, edit->plain.data, edit->plain.length, edit->old_text);
    if (edit->has_marks && !edit->is_named_utf8)
        strv_add(&result->notes, "the file is not UTF-8; to match its letters, name its encoding");
    else if (text_ends_with(path, ".ipynb"))
        strv_add(&result->notes,
                 "patch edits a notebook's JSON, which read_file shows with encoding=\"utf-8\"");
    else if (strstr(edit->old_text, "\xef\xbf\xbd"))
        strv_add(&result->notes, "where read_file shows U+FFFD for what is no text, nothing matches it: edit "
                                 "on either side of it");
}

static void refuse(const struct edit *edit, enum edit_outcome outcome, const char *path,
                   struct result *result)
{
    AUTO_BUF struct buf lines = {0};
    add_lines(&lines, edit);
    if (outcome == EDIT_NO_MATCH)
        refuse_no_match(edit, path, result);
    else if (outcome == EDIT_AMBIGUOUS)
        result_refuse(result, STATUS_INVALID,
                      "old_string is ambiguous: it matches %s%zu times in %s, at %s. Add "
                      "surrounding text to single one out, or set replace_all",
                      edit->matches > EDIT_LINES_LISTED ? "at least " : "", edit->matches, path, lines.data);
    else if (outcome == EDIT_MAY_SPLIT || outcome == EDIT_MIXES)
        result_refuse(
            result, STATUS_INVALID,
            "%s is not UTF-8, and this edit %s. Name its encoding, such as cp1252 or shift_jis; or utf-8, if "
            "only a few bytes are damaged",
            path, outcome == EDIT_MIXES ? "would mix UTF-8 into it" : "could split one of its characters");
    else if (outcome == EDIT_BINARY)
        result_refuse(result, STATUS_INVALID, "%s is a binary file, or UTF-16 that needs its encoding named",
                      path);
    else
        result_refuse(result, STATUS_INVALID, "%s would grow too large for patch", path);
}

/* The call's own arguments count as a list of one. */
static size_t count_edits(const struct tool_call *call)
{
    return json_array_size(json_object_get(call->arguments, "edits")) ?: 1;
}

static struct edit get_edit(const struct tool_call *call, size_t index)
{
    const struct tool_call one = {json_array_get(json_object_get(call->arguments, "edits"), index)
                                      ?: call->arguments};
    return (struct edit){argument_string(&one, "old_string"), argument_string(&one, "new_string"),
                         argument_boolean(&one, "replace_all"), 2 * EDIT_MAX,
                         argument_string(call, "encoding")};
}

/* Each works on what the one before left. Replaces the content, and describes what was done. */
static bool apply_all(struct tool_call *call, struct buf *content, struct buf *lines, size_t *matches)
{
    struct result *result = call->result;
    for (size_t i = 0, count = count_edits(call); i < count; i++) {
        AUTO_EDIT struct edit edit = get_edit(call, i);
        enum edit_outcome outcome = edit_apply(&edit, content->data, content->length);
        if (outcome != EDIT_DONE) {
            refuse(&edit, outcome, argument_string(call, "path"), result);
            AUTO_FREE char *why = TAKE(result->reason);
            AUTO_FREE char *which =
                count > 1 ? xformat("edit %zu of %zu failed, so none was made: ", i + 1, count) : NULL;
            result_refuse(result, result->status, "%s%s", which ?: "", why);
            return false;
        }
        buf_add_text(lines, i ? "; " : "");
        add_lines(lines, &edit);
        *matches += edit.matches;
        buf_free(content);
        *content = edit.output;
        edit.output = (struct buf){0};
    }
    return true;
}

static bool is_same(const struct buf *one, const struct buf *other)
{
    return one->length == other->length && memcmp(buf_text(one), buf_text(other), one->length) == 0;
}

/* Some encodings have two spellings for a character, and the rest of the file must not change. */
static bool decode_exactly(struct tool_call *call, const struct buf *bytes, struct buf *text)
{
    AUTO_BUF struct buf again = {0};
    if (!recode_decode(call, bytes, text) || !recode_encode(call, text, &again))
        return false;
    if (!is_same(bytes, &again))
        result_refuse(
            call->result, STATUS_INVALID,
            "the file would not keep its bytes if it were written as %s. Name the exact encoding, such as "
            "utf-16le for utf-16, or use a command",
            recode_encoding(call));
    return is_same(bytes, &again);
}

static bool has_utf8_letters(const struct buf *bytes)
{
    size_t ascii = 0;
    while (ascii < bytes->length && !(bytes->data[ascii] & 0x80))
        ascii++;
    return ascii < bytes->length && utf8_valid(bytes->data, bytes->length);
}

/* iconv cannot run inside the view, so the file is opened again for the write. */
static bool edit_recoded(struct tool_call *call, struct file_change *change, struct buf *lines,
                         size_t *matches)
{
    AUTO_BUF struct buf before = change->content, text = {0}, after = {0};
    change->content = (struct buf){0};
    change_end(change);
    *change = (struct file_change){0};
    if (!decode_exactly(call, &before, &text) || !apply_all(call, &text, lines, matches) ||
        !recode_encode(call, &text, &after) ||
        !change_begin(call, argument_string(call, "path"), CHANGE_EDIT, change))
        return false;
    if (!is_same(&before, &change->content))
        return place_refuse(&change->place, -ESTALE, true);
    if (!change_write(change, after.data, after.length))
        return false;
    if (has_utf8_letters(&before) && !utf8_valid(after.data, after.length))
        strv_format(&call->result->notes,
                    "the file was valid UTF-8 and is no longer; if it is not %s, take this edit back and "
                    "leave out encoding",
                    recode_encoding(call));
    return true;
}

static void run(struct tool_call *call)
{
    struct result *result = call->result;
    const char *path = argument_string(call, "path");
    AUTO_CHANGE struct file_change change = {0};
    AUTO_BUF struct buf lines = {0};
    size_t matches = 0;
    if (!change_begin(call, path, CHANGE_EDIT, &change))
        return;
    if (recode_encoding(call) && !text_format_of(change.content.data, change.content.length).mark
            ? !edit_recoded(call, &change, &lines, &matches)
            : !apply_all(call, &change.content, &lines, &matches) ||
                  !change_write(&change, change.content.data, change.content.length))
        return;
    result->status = STATUS_OK;
    buf_format(&result->text, "Replaced %zu match%s in %s, at %s.", matches, matches == 1 ? "" : "es", path,
               lines.data);
    result_set(result, "replacements", json_integer((json_int_t)matches));
}

static int describe(const struct tool_call *call, struct tool_intent *intent, struct error *error)
{
    AUTO_BUF struct buf preview = {0};
    if (json_array_size(json_object_get(call->arguments, "edits")) &&
        (argument_string(call, "old_string") || argument_string(call, "new_string") ||
         argument_boolean(call, "replace_all")))
        return error_set(error, EINVAL, "patch", "with \"edits\", each replacement goes in that list");
    for (size_t i = 0; i < count_edits(call); i++) {
        struct edit edit = get_edit(call, i);
        if (!edit.old_text || !edit.new_text)
            return error_set(error, EINVAL, "patch", "\"%s_string\" is required",
                             edit.old_text ? "new" : "old");
        if (text_equal(edit.old_text, edit.new_text))
            return error_set(error, EINVAL, "patch", "old_string and new_string are the same");
        buf_add_text(&preview, edit.all ? "At every match:\n" : i ? "Then:\n" : "");
        tool_add_preview(&preview, "-", edit.old_text);
        tool_add_preview(&preview, "+", edit.new_text);
    }
    tool_intend_path(call, "patch", argument_string(call, "path"), CAP_WORKSPACE_WRITE, intent);
    intent->preview = buf_take(&preview);
    return recode_check(call, error);
}

static const struct parameter one_edit[] = {
    {"old_string", PARAMETER_STRING, .required = true, .minimum = 1, .maximum = EDIT_MAX},
    {"new_string", PARAMETER_STRING, .required = true, .maximum = EDIT_MAX},
    {"replace_all", PARAMETER_BOOLEAN},
    {0},
};

static const struct parameter parameters[] = {
    {"path", PATH_PARAMETER, .required = true},
    {"old_string", PARAMETER_STRING, "The exact text to replace, without line numbers.", .minimum = 1,
     .maximum = EDIT_MAX, .content = true},
    {"new_string", PARAMETER_STRING, .maximum = EDIT_MAX, .content = true},
    {"replace_all", PARAMETER_BOOLEAN},
    {"edits", PARAMETER_OBJECTS, "Instead: several replacements, made in order, all or none.",
     .content = true, .fields = one_edit},
    {ENCODING_PARAMETER},
    {0},
};

const struct tool patch_tool = {
    .name = "patch",
    .title = "Edit a file",
    .description =
        "Replaces exact text in a file. old_string must match in exactly one place, white space included, "
        "unless replace_all is set. Write line breaks as \\n: the file keeps its own. It refuses if the file "
        "has changed since you read it.",
    .parameters = parameters,
    .destructive = true,
    .describe = describe,
    .run = run,
};
