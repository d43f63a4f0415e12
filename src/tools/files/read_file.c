#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/size.h"
#include "base/text.h"
#include "tools/builtin.h"
#include "tools/files/hold.h"
#include "tools/files/lines.h"
#include "tools/state.h"

#define DEFAULT_LINES 2000
#define READ_TIME (60 * SECOND)

static const char *binary_kind(const struct buf *start)
{
    static const char *const kinds[][2] = {
        {"\177ELF", "an ELF program or library"},
        {"\x89PNG", "a PNG image"},
        {"\xff\xd8\xff", "a JPEG image"},
        {"GIF8", "a GIF image"},
        {"%PDF-", "a PDF document"},
        {"PK\3\4", "a ZIP archive"},
        {"\x1f\x8b", "gzip data"},
        {"!<arch>", "an ar archive"},
        {"SQLite format 3", "an SQLite database"},
    };
    for (size_t i = 0; i < COUNT(kinds); i++)
        if (strncmp(buf_text(start), kinds[i][0], strlen(kinds[i][0])) == 0)
            return kinds[i][1];
    return "data of an unknown kind";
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
    if (format->encoding == ENCODING_LEGACY)
        strv_add(&result->notes,
                 "the file is not UTF-8; it is shown as Windows-1252, which is a guess: if the "
                 "text looks wrong, decode it with iconv");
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
    struct window window = {
        .first = argument_integer(call, "offset", 1),
        .column = argument_integer(call, "column", 1),
        .limit = argument_integer(call, "limit", DEFAULT_LINES),
        /* The start of a long file may stop in the middle of a character. */
        .format =
            text_format_of(held.data, failure ? utf8_boundary(held.data, held.length - 1) : held.length),
        .fd = fd,
        .held = &held,
        .complete = !failure,
        .deadline = clock_now() + READ_TIME,
        .cancel_fd = call->cancel_fd,
    };
    if (window.format.encoding == ENCODING_BINARY) {
        buf_format(&call->result->text, "%s is a binary file of %s (%s), and is not shown.", place->given,
                   size_format((uint64_t)place->status.st_size).text, binary_kind(&held));
        result_set(call->result, "encoding", json_string(encoding_name(ENCODING_BINARY)));
    } else if ((failure = window_read(&window, &call->result->text))) {
        return failure;
    } else {
        report(&window, call->result);
    }
    /* It may be the cover over a file that the view hides. */
    char *why = place->status.st_size ? NULL : call->host->explain_path(call, place->path, false);
    if (why)
        strv_add_owned(&call->result->notes, why);
    read_tracker_note_read(&call->state->read_tracker, place->path, &version);
    return 0;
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
        result_refuse(result, STATUS_INVALID, "%s is a folder: search_files with target \"files\" lists it",
                      place.given);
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
}

static int describe(const struct tool_call *call, struct tool_intent *intent, struct error *error)
{
    (void)error;
    tool_intend_path(call, "read_file", argument_string(call, "path"), CAP_FILESYSTEM_READ, intent);
    return 0;
}

static const struct parameter parameters[] = {
    {"path", PATH_PARAMETER, .required = true,
     .description = "The file: absolute, or relative to the workspace."},
    {"offset", PARAMETER_INTEGER, "The first line to show, from 1.", .minimum = 1, .maximum = 1e15},
    {"limit", PARAMETER_INTEGER, "The most lines to show. Default: 2000.", .minimum = 1, .maximum = 1e15},
    {"column", PARAMETER_INTEGER,
     "The character, from 1, at which the first line starts: for very long lines.", .minimum = 1,
     .maximum = 1e15},
    {0},
};

const struct tool read_file_tool = {
    .name = "read_file",
    .title = "Read a file",
    .description =
        "Shows a window of a text file of any size. Each line comes after its number and a tab, which are "
        "no part of the file. If more follows, the answer ends with how to continue. Binary and special "
        "files are described, not shown.",
    .offer = OFFER_BOTH,
    .parameters = parameters,
    .read_only = true,
    .idempotent = true,
    .describe = describe,
    .run = run,
};
