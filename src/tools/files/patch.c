#include <errno.h>
#include <string.h>

#include "base/text.h"
#include "tools/builtin.h"
#include "tools/files/edit.h"
#include "tools/files/near_miss.h"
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
    if (strstr(edit->old_text, "\xef\xbf\xbd"))
        strv_add(&result->notes,
                 "where read_file shows U+FFFD for a byte that is no text, nothing matches it: "
                 "edit on either side of it");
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
    else if (outcome == EDIT_UNENCODABLE)
        result_refuse(result, STATUS_INVALID,
                      "%s is not UTF-8, and its encoding (taken to be Windows-1252) cannot "
                      "hold U+%04X. Leave that character out, or convert the file with iconv",
                      path, edit->missing);
    else if (outcome == EDIT_BINARY)
        result_refuse(result, STATUS_INVALID, "%s is a binary file", path);
    else
        result_refuse(result, STATUS_INVALID, "%s would grow too large for patch", path);
}

static void run(struct tool_call *call)
{
    struct result *result = call->result;
    const char *path = argument_string(call, "path");
    AUTO_CHANGE struct file_change change = {0};
    AUTO_EDIT struct edit edit = {argument_string(call, "old_string"), argument_string(call, "new_string"),
                                  argument_boolean(call, "replace_all"), 2 * EDIT_MAX};
    if (!change_begin(call, path, CHANGE_EDIT, &change))
        return;
    enum edit_outcome outcome = edit_apply(&edit, change.content.data, change.content.length);
    if (outcome != EDIT_DONE) {
        refuse(&edit, outcome, path, result);
        return;
    }
    if (!change_write(&change, edit.output.data, edit.output.length))
        return;
    result->status = STATUS_OK;
    buf_format(&result->text, "Replaced %zu match%s in %s, at ", edit.matches, edit.matches == 1 ? "" : "es",
               path);
    add_lines(&result->text, &edit);
    buf_add_char(&result->text, '.');
    result_set(result, "replacements", json_integer((json_int_t)edit.matches));
    if (edit.guessed)
        strv_add(&result->notes,
                 "the file is not UTF-8: the new text was written as Windows-1252, which is a guess");
}

static int describe(const struct tool_call *call, struct tool_intent *intent, struct error *error)
{
    const char *old_text = argument_string(call, "old_string"),
               *new_text = argument_string(call, "new_string");
    struct buf preview = {0};
    if (text_equal(old_text, new_text))
        return error_set(error, EINVAL, "patch", "old_string and new_string are the same");
    tool_intend_path(call, "patch", argument_string(call, "path"), CAP_WORKSPACE_WRITE, intent);
    if (argument_boolean(call, "replace_all"))
        buf_add_text(&preview, "At every match:\n");
    tool_add_preview(&preview, "-", old_text);
    tool_add_preview(&preview, "+", new_text);
    intent->preview = buf_take(&preview);
    return 0;
}

static const struct parameter parameters[] = {
    {"path", PATH_PARAMETER, .required = true,
     .description = "The file: absolute, or relative to the workspace."},
    {"old_string", PARAMETER_STRING, "The exact text to replace, without read_file's line numbers.",
     .required = true, .minimum = 1, .maximum = EDIT_MAX, .content = true},
    {"new_string", PARAMETER_STRING, "What to put in its place.", .required = true, .maximum = EDIT_MAX,
     .content = true},
    {"replace_all", PARAMETER_BOOLEAN, "Replace every match. Default: there must be exactly one."},
    {0},
};

const struct tool patch_tool = {
    .name = "patch",
    .title = "Edit a file",
    .description =
        "Replaces exact text in a file. old_string must match in exactly one place, white space included, "
        "unless replace_all is set. Write line breaks as \\n: the file keeps its own line endings and "
        "encoding. It refuses if the file has changed since you read it.",
    .parameters = parameters,
    .destructive = true,
    .describe = describe,
    .run = run,
};
