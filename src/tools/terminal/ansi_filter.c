/* This is no terminal emulator: where an emulator would overwrite part of a line, the whole line is replaced,
 * and a movement that is not a well-known way to redraw is ignored, so that text is kept when in doubt. */
#include "tools/terminal/ansi_filter.h"

#include <string.h>

#include "base/text.h"

#define ESCAPE 0x1b
#define DELETE 0x7f
/* A stray ESC in binary output must not swallow all that follows. */
#define SEQUENCE_MAX 4096
#define PARAMETER_MAX 1000

static void pass_on(struct cleaner *cleaner, size_t length, const struct sink *into)
{
    if (length)
        into->write(into->context, cleaner->recent.data, length);
    buf_consume(&cleaner->recent, length);
    cleaner->line = cleaner->line > length ? cleaner->line - length : 0;
}

static size_t line_start(const struct buf *text, size_t end)
{
    const char *newline = end ? memrchr(text->data, '\n', end) : NULL;
    return newline ? (size_t)(newline - text->data) + 1 : 0;
}

/* Adds text without controls other than LF. */
static void add_text(struct cleaner *cleaner, const char *bytes, size_t length, const struct sink *into)
{
    struct buf *recent = &cleaner->recent;
    if (cleaner->returned && bytes[0] != '\n')
        buf_truncate(recent, cleaner->line);
    cleaner->returned = false;
    cleaner->rows_up = 0;
    while (length) {
        size_t room = CLEANER_WINDOW - recent->length, part = length < room ? length : room;
        const char *newline = memrchr(bytes, '\n', part);
        if (newline)
            cleaner->line = recent->length + (size_t)(newline - bytes) + 1;
        buf_add(recent, bytes, part);
        bytes += part;
        length -= part;
        if (recent->length == CLEANER_WINDOW) {
            size_t whole_lines = line_start(recent, CLEANER_WINDOW * 3 / 4);
            pass_on(cleaner, whole_lines > CLEANER_WINDOW / 4 ? whole_lines : CLEANER_WINDOW * 3 / 4, into);
        }
    }
}

static void erase_rows(struct cleaner *cleaner)
{
    for (; cleaner->rows_up && cleaner->line; cleaner->rows_up--)
        cleaner->line = line_start(&cleaner->recent, cleaner->line - 1);
    cleaner->rows_up = 0;
    buf_truncate(&cleaner->recent, cleaner->line);
}

static void apply_sequence(struct cleaner *cleaner, char final)
{
    unsigned count = cleaner->parameter ? cleaner->parameter : 1;
    bool to_the_end = cleaner->parameter == 0;
    if (final == 'A' || final == 'F')
        cleaner->rows_up += cleaner->rows_up < PARAMETER_MAX ? count : 0;
    if (final == 'B' || final == 'E')
        cleaner->rows_up = 0;
    if (final == 'F' || (final == 'G' && count == 1))
        cleaner->returned = true;
    if (final == 'J' && to_the_end && (cleaner->returned || cleaner->rows_up))
        erase_rows(cleaner);
    if (final == 'K' && cleaner->rows_up <= 1 &&
        (cleaner->parameter == 2 || (to_the_end && cleaner->rows_up)))
        erase_rows(cleaner);
}

static void take_control(struct cleaner *cleaner, char byte)
{
    struct buf *recent = &cleaner->recent;
    if (byte == ESCAPE) {
        cleaner->state = CLEANER_ESCAPE;
        cleaner->parameter = cleaner->sequence_length = 0;
    } else if (byte == '\r') {
        cleaner->returned = true;
    } else if (byte == '\b' && !cleaner->returned && recent->length > cleaner->line) {
        const char *line = recent->data + cleaner->line;
        buf_truncate(recent, cleaner->line + utf8_boundary(line, recent->length - cleaner->line - 1));
    }
}

/* False if the byte is no part of the sequence, which has then ended. */
static bool take_sequence(struct cleaner *cleaner, unsigned char byte)
{
    enum cleaner_state state = cleaner->state;
    cleaner->state = CLEANER_TEXT;
    if (byte < ' ' || ++cleaner->sequence_length > SEQUENCE_MAX ||
        (byte >= DELETE && state != CLEANER_STRING))
        return false;
    if (state == CLEANER_STRING) {
        cleaner->state = state;
    } else if (state == CLEANER_ESCAPE) {
        if (byte < '0')
            cleaner->state = state;
        else if (cleaner->sequence_length == 1 && strchr("[]PX^_", byte))
            cleaner->state = byte == '[' ? CLEANER_CONTROL : CLEANER_STRING;
    } else if (byte >= '@') {
        apply_sequence(cleaner, (char)byte);
    } else {
        cleaner->state = state;
        if (byte >= '0' && byte <= '9' && cleaner->parameter < PARAMETER_MAX)
            cleaner->parameter = cleaner->parameter * 10 + (byte - '0');
    }
    return true;
}

/* NUL counts as text: it separates the names that `find -print0` lists. */
static bool is_text(unsigned char byte)
{
    return byte >= ' ' ? byte != DELETE : byte == '\n' || byte == '\t' || byte == '\0';
}

void cleaner_write(struct cleaner *cleaner, const char *bytes, size_t length, const struct sink *into)
{
    for (size_t at = 0; at < length;) {
        if (cleaner->state != CLEANER_TEXT && take_sequence(cleaner, (unsigned char)bytes[at])) {
            at++;
            continue;
        }
        size_t start = at;
        while (at < length && is_text((unsigned char)bytes[at]))
            at++;
        if (at > start)
            add_text(cleaner, bytes + start, at - start, into);
        else
            take_control(cleaner, bytes[at++]);
    }
}

void cleaner_flush(struct cleaner *cleaner, bool ongoing, const struct sink *into)
{
    const struct buf *recent = &cleaner->recent;
    size_t last = recent->length ? utf8_boundary(recent->data, recent->length - 1) : 0;
    bool unfinished = ongoing && !utf8_valid(buf_text(recent) + last, recent->length - last);
    pass_on(cleaner, unfinished ? last : recent->length, into);
}

void cleaner_free(struct cleaner *cleaner)
{
    buf_free(&cleaner->recent);
}
