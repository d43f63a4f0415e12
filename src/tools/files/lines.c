#include "tools/files/lines.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"

#define CHUNK (256 * KIB)
/* The window ends at a line that goes on for longer than this, instead of looking for the next. */
#define LINE_SEARCH_MAX (64 * MIB)

struct line_reader {
    struct window *window;
    size_t at; /* in window->held */
    int failure;
    unsigned char byte; /* the first of the last character */
};

/* How many bytes are at hand: enough for a character and the one after it, unless the file ends. */
static size_t available(struct line_reader *reader)
{
    struct window *window = reader->window;
    struct buf *held = window->held;
    while (held->length - reader->at < 2 * ENCODED_MAX && !window->complete && !reader->failure) {
        buf_consume(held, reader->at);
        reader->at = 0;
        ssize_t got = TEMP_FAILURE_RETRY(read(window->fd, buf_reserve(held, CHUNK), CHUNK));
        if (got < 0)
            reader->failure = -errno;
        else if (window->deadline && clock_now() > window->deadline)
            reader->failure = -ETIMEDOUT;
        else if (poll(&(struct pollfd){window->cancel_fd, POLLIN, 0}, 1, 0) > 0)
            reader->failure = -ECANCELED;
        else
            buf_commit(held, (size_t)got);
        window->complete = got == 0;
    }
    return held->length - reader->at;
}

/* The length of the next character; 0 at the end. */
static size_t peek(struct line_reader *reader, uint32_t *code)
{
    size_t length = available(reader);
    const struct window *window = reader->window;
    *code = 0;
    return length ? encoding_decode(window->format.encoding, window->held->data + reader->at, length, code)
                  : 0;
}

/* Gives the next character, or false where the line ends, by a line ending or with the file. */
static bool next_in_line(struct line_reader *reader, uint32_t *code)
{
    size_t size = peek(reader, code), following;
    uint32_t after;
    reader->byte = size ? (unsigned char)reader->window->held->data[reader->at] : 0;
    reader->at += size;
    reader->window->unended = !size;
    if (*code == '\r' && (following = peek(reader, &after)) && after == '\n') {
        reader->at += following;
        return false;
    }
    return size && *code != (uint32_t)reader->window->format.newline;
}

/* False if no end came within `reach` bytes. */
static bool skip_line(struct line_reader *reader, uint64_t reach)
{
    const struct text_format *format = &reader->window->format;
    size_t unit = encoding_unit(format->encoding), length;
    uint32_t code;
    for (uint64_t skipped = 0; skipped < reach; skipped += length) {
        if (unit > 1) {
            length = unit;
            if (!next_in_line(reader, &code))
                return true;
            continue;
        }
        if (!(length = available(reader)))
            return true;
        const char *start = reader->window->held->data + reader->at;
        const char *end = memchr(start, format->newline, length);
        reader->at += end ? (size_t)(end - start) + 1 : length;
        if (end)
            return true;
    }
    return false;
}

/* False if the window must end with this line. */
static bool show_line(struct line_reader *reader, int64_t number, struct buf *into)
{
    struct window *window = reader->window;
    int64_t column = 1, start = number == window->first ? window->column : 1;
    buf_format(into, "%6" PRId64 "\t", number);
    size_t end = into->length + (window->limit == 1 || start > 1 ? WINDOW_BYTES - KIB : WINDOW_LINE_BYTES);
    bool in_line;
    for (uint32_t code; (in_line = next_in_line(reader, &code)) && into->length < end; column++) {
        if (column < start)
            continue;
        if (code == CODE_INVALID && window->format.encoding == ENCODING_UTF8) {
            window->marked++;
            buf_format(into, BYTE_MARK, reader->byte);
            continue;
        }
        window->invalid += code == CODE_INVALID || !code;
        utf8_add(into, code ? code : CODE_INVALID);
    }
    if (in_line)
        buf_format(into, "[... the line goes on: read it with offset=%" PRId64 " column=%" PRId64 " limit=1]",
                   number, column);
    buf_add_char(into, '\n');
    return !in_line || skip_line(reader, LINE_SEARCH_MAX);
}

int window_read(struct window *window, struct buf *into)
{
    struct line_reader reader = {window, window->format.mark};
    size_t end = into->length + WINDOW_BYTES - WINDOW_LINE_BYTES - 100;
    int64_t lines = 0;
    bool at_line_start = true;
    for (; lines + 1 < window->first && available(&reader); lines++)
        skip_line(&reader, UINT64_MAX);
    window->unended = false;
    for (; at_line_start && window->shown < window->limit && into->length < end && available(&reader);
         window->shown++)
        at_line_start = show_line(&reader, ++lines, into);
    window->more = available(&reader) > 0;

    bool unended = window->unended, countable = window->complete && at_line_start;
    for (; countable && available(&reader); lines++)
        skip_line(&reader, UINT64_MAX);
    window->total = countable ? lines : -1;
    window->unended = unended;
    return reader.failure;
}
