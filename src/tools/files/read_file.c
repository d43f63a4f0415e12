#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/size.h"
#include "base/text.h"
#include "protect/held_notes.h"
#include "tools/builtin.h"
#include "tools/files/hold.h"
#include "tools/files/image.h"
#include "tools/files/lines.h"
#include "tools/files/recode.h"
#include "tools/files/render.h"
#include "tools/files/save.h"
#include "tools/state.h"

#define DEFAULT_LINES 2000
#define NOTEBOOK_MAX (16 * MIB)
#define READ_TIME (60 * SECOND)

static const char *binary_kind(const struct buf *start)
{
    static const char *const kinds[][2] = {
        {"\177ELF", "an ELF program or library"},
        {"PK\3\4", "a ZIP archive"},
        {"\x1f\x8b", "gzip data"},
        {"!<arch>", "an ar archive"},
        {"SQLite format 3", "an SQLite database"},
    };
    for (size_t i = 0; i < COUNT(kinds); i++)
        if (strncmp(buf_text(start), kinds[i][0], strlen(kinds[i][0])) == 0)
            return kinds[i][1];
    return "data of an unknown kind; if it is UTF-16 text, name that encoding";
}

static void add_footer(const struct window *window, struct buf *text)
{
    int64_t last = window->first + window->shown - 1;
    if (window->more) {
        buf_format(text, "[lines %" PRId64 "-%" PRId64, window->first, last);
        if (window->total >= 0)
            buf_format(text, " of %" PRId64, window->total);
        buf_format(text, "; continue with offset=%" PRId64 "]", last + 1);
    } else if (window->total == 0) {
        buf_add_text(text, "[the file is empty]");
    } else if (!window->shown) {
        buf_format(text, "[offset %" PRId64 " is past the end: the last line is %" PRId64 "]", window->first,
                   window->total);
    } else if (window->unended) {
        buf_add_text(text, "[no newline at the end of the file]");
    }
}

static void report(const struct window *window, struct result *result)
{
    const struct text_format *format = &window->format;
    const char *encoding = encoding_name(format->encoding);
    add_footer(window, &result->text);
    if (window->marked)
        strv_format(&result->notes,
                    "the file is not UTF-8: each byte that is not is shown in hex, like " BYTE_MARK
                    " (%zu here). To read its letters, name its encoding",
                    0xe9, window->marked);
    else if (format->encoding != ENCODING_UTF8)
        strv_format(&result->notes, "the file is %s, which patch keeps", encoding);
    if (format->crlf || format->newline == '\r')
        strv_format(&result->notes, "its lines end in %s, which patch keeps", format->crlf ? "CRLF" : "CR");
    if (window->invalid)
        strv_format(&result->notes, "U+FFFD stands for NUL or for bytes that are not %s (%zu here)", encoding,
                    window->invalid);
    result_set(result, "encoding", json_string(encoding));
    result_set(result, "total_lines", window->total < 0 ? json_null() : json_integer(window->total));
    result_set(result, "next_offset",
               window->more ? json_integer(window->first + window->shown) : json_null());
}

/* `rest` is where the text goes on after `held`, or -1. */
static int show_window(struct tool_call *call, struct buf *held, int rest, struct text_format format)
{
    struct window window = {
        .first = argument_integer(call, "offset", 1),
        .column = argument_integer(call, "column", 1),
        .limit = argument_integer(call, "limit", DEFAULT_LINES),
        .format = format,
        .fd = rest,
        .held = held,
        .complete = rest < 0,
        .deadline = clock_now() + READ_TIME,
        .cancel_fd = call->cancel_fd,
    };
    int failure = window_read(&window, &call->result->text);
    if (!failure)
        report(&window, call->result);
    return failure;
}

static int show_made(struct tool_call *call, struct buf *text)
{
    return show_window(call, text, -1, (struct text_format){ENCODING_UTF8, .newline = '\n'});
}

enum reading {
    AS_TEXT,
    AS_NAMED,
    AS_IMAGE,
    AS_PDF,
    AS_NOTEBOOK,
};

static enum reading choose_reading(const struct tool_path *place, const struct buf *start)
{
    if (argument_string(place->call, "encoding"))
        return recode_encoding(place->call) && !text_format_of(start->data, start->length).mark ? AS_NAMED
                                                                                                : AS_TEXT;
    if (image_type(start))
        return AS_IMAGE;
    if (text_after(buf_text(start), "%PDF-"))
        return AS_PDF;
    return text_ends_with(place->path, ".ipynb") && place->status.st_size <= (off_t)NOTEBOOK_MAX ? AS_NOTEBOOK
                                                                                                 : AS_TEXT;
}

static int show_text(const struct tool_path *place, struct buf *start, int rest)
{
    struct result *result = place->call->result;
    struct text_format format = text_format_of(start->data, start->length);
    if (format.encoding != ENCODING_BINARY)
        return show_window(place->call, start, rest, format);
    buf_format(&result->text, "%s is a binary file of %s (%s), and is not shown.", place->given,
               size_format((uint64_t)place->status.st_size).text, binary_kind(start));
    result_set(result, "encoding", json_string(encoding_name(ENCODING_BINARY)));
    return 0;
}

static int show_converted(struct tool_path *place, enum reading reading, struct buf *bytes)
{
    struct tool_call *call = place->call;
    AUTO_BUF struct buf text = {0};
    place_step_out(place);
    if (reading == AS_PDF) {
        if (render_pdf(call, bytes, &text))
            return show_made(call, &text);
        if (!text_ends_with(place->path, ".pdf"))
            strv_add(&call->result->notes,
                     "it begins as a PDF does; if it is text, encoding=\"utf-8\" shows it");
        return 0;
    }
    if (reading == AS_NAMED) {
        int failure = recode_decode(call, bytes, &text) ? show_text(place, &text, -1) : 0;
        result_set(call->result, "encoding", json_string(recode_encoding(call)));
        return failure;
    }
    if (!render_notebook(bytes, &text) || !text.length)
        return show_text(place, bytes, -1);
    strv_add(&call->result->notes,
             "these are the notebook's cells; patch edits its JSON, which encoding=\"utf-8\" shows");
    return show_made(call, &text);
}

/* `content` is NULL for a file that is to be opened. */
static int read_regular(struct tool_path *place, const struct buf *content)
{
    struct tool_call *call = place->call;
    AUTO_BUF struct buf held = {0};
    AUTO_CLOSE int fd = content ? -1 : place_open(place);
    int failure = content ? 0 : fd < 0 ? fd : fd_read_all(fd, STAMP_CONTENT_MAX, &held);
    if (content)
        buf_add(&held, buf_text(content), content->length);
    if (failure && failure != -EFBIG)
        return failure;
    struct file_stamp version = file_stamp_of(&place->status, held.data, held.length);
    enum reading reading = choose_reading(place, &held);
    /* It may be the cover over a file that the view hides. */
    char *why = place->status.st_size ? NULL : call->host->explain_path(call, place->path, false);
    if (why)
        strv_add_owned(&call->result->notes, why);
    if (failure && reading != AS_TEXT)
        failure = fd_read_all(fd, reading == AS_IMAGE ? IMAGE_MAX : EDIT_MAX, &held);
    if (reading != AS_PDF && argument_string(call, "pages"))
        result_refuse(call->result, STATUS_INVALID, "only a PDF has pages; use offset for this file");
    else if (reading == AS_TEXT)
        failure = show_text(place, &held, failure ? fd : -1);
    else if (reading == AS_IMAGE && (!failure || failure == -EFBIG))
        render_image(place, &held);
    else if (failure == -EFBIG)
        result_refuse(call->result, STATUS_INVALID,
                      "%s is larger than the %s that can be converted; use a command", place->given,
                      size_format(EDIT_MAX).text);
    else if (!failure)
        failure = show_converted(place, reading, &held);
    if (failure && failure != -EFBIG)
        return failure;
    if (call->result->status == STATUS_OK)
        read_tracker_note_read(&call->state->read_tracker, place->path, &version);
    return 0;
}

static int read_folder(const struct tool_path *place)
{
    AUTO_BUF struct buf text = {0};
    int failure = render_folder(place, &text);
    if (!failure && !text.length)
        buf_add_text(&place->call->result->text, "[the folder is empty]");
    return failure || !text.length ? failure : show_made(place->call, &text);
}

/* Another session may have held the edit, and the host may have put anything in the file's place since. A
 * view shows a held removal as a socket. */
static bool fits_holding(const struct tool_path *place)
{
    return path_within(place->path, &place->call->workspace->roots) &&
           (!place->exists || S_ISSOCK(place->status.st_mode) ||
            (S_ISREG(place->status.st_mode) && place->status.st_size <= (off_t)HELD_SIZE_LIMIT));
}

static void run(struct tool_call *call)
{
    struct result *result = call->result;
    AUTO_PLACE struct tool_path place = {0};
    AUTO(holding_free) struct holding holding = {0};
    AUTO_STRV struct strv held_names = {0};
    held_list_names(call->workspace, &held_names);
    if (!place_find(call, argument_string(call, "path"), true, &place))
        return;
    bool held = held_is_among(&held_names, place.path) && fits_holding(&place);
    if (held && !holding_open(&place, &holding))
        return;
    if (holding.edited)
        strv_add(&result->notes, "this is the file with its held edit, which is not on the host");
    int failure = place.exists ? 0 : -ENOENT;
    result->status = STATUS_OK;
    if (!failure && S_ISREG(place.status.st_mode))
        failure = read_regular(&place, held ? &holding.seen.bytes : NULL);
    else if (!failure && S_ISDIR(place.status.st_mode))
        failure = read_folder(&place);
    else if (!failure)
        buf_format(&result->text, "%s is %s, not a regular file, and was not opened.", place.given,
                   place_kind(&place));

    if (failure == -ETIMEDOUT)
        result_refuse(result, STATUS_TIMEOUT, "%s: those lines were not reached in %lld s", place.given,
                      READ_TIME / SECOND);
    else if (failure == -ECANCELED)
        result_refuse(result, STATUS_CANCELLED, "the call was cancelled");
    else if (failure)
        place_refuse(&place, failure, false);
    if (!failure && held_names.count && S_ISDIR(place.status.st_mode)) {
        place_step_out(&place);
        held_notes_on_listing(call->workspace, place.path, &result->notes);
    }
}

static int describe(const struct tool_call *call, struct tool_intent *intent, struct error *error)
{
    tool_intend_path(call, "read_file", argument_string(call, "path"), CAP_FILESYSTEM_READ, intent);
    return recode_check(call, error);
}

static const struct parameter parameters[] = {
    {"path", PATH_PARAMETER, .required = true,
     .description = "Absolute, or relative to the workspace, as in every tool."},
    {"offset", PARAMETER_INTEGER, "The first line to show, from 1.", .minimum = 1, .maximum = 1e15},
    {"limit", PARAMETER_INTEGER, "The most lines to show. Default: 2000.", .minimum = 1, .maximum = 1e15},
    {"column", PARAMETER_INTEGER, "Where a very long first line starts.", .minimum = 1, .maximum = 1e15},
    {"pages", PARAMETER_STRING, "Of a PDF: \"7\" or \"3-9\".", .minimum = 1, .maximum = 32},
    {ENCODING_PARAMETER},
    {0},
};

const struct tool read_file_tool = {
    .name = "read_file",
    .title = "Read a file",
    .description = "Shows a text file of any size, an image, a PDF's text, a notebook's cells or a folder's "
                   "entries. Each line comes after its number and a tab, which are no part of the file.",
    .offer = OFFER_BOTH,
    .parameters = parameters,
    .read_only = true,
    .idempotent = true,
    .describe = describe,
    .run = run,
};
