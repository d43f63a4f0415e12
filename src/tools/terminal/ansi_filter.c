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

static void pass_on(struct ansi_filter *ansi_filter, size_t length, const struct sink *into)
{
    if (length)
        into->write(into->context, ansi_filter->recent.data, length);
    buf_consume(&ansi_filter->recent, length);
    ansi_filter->line = ansi_filter->line > length ? ansi_filter->line - length : 0;
}

static size_t line_start(const struct buf *text, size_t end)
{
    const char *newline = end ? memrchr(text->data, '\n', end) : NULL;
    return newline ? (size_t)(newline - text->data) + 1 : 0;
}

/* Adds text without controls other than LF. */
static void add_text(struct ansi_filter *ansi_filter, const char *bytes, size_t length,
                     const struct sink *into)
{
    struct buf *recent = &ansi_filter->recent;
    if (ansi_filter->returned && bytes[0] != '\n')
        buf_truncate(recent, ansi_filter->line);
    ansi_filter->returned = false;
    ansi_filter->rows_up = 0;
    while (length) {
        size_t room = ANSI_FILTER_WINDOW - recent->length, part = length < room ? length : room;
        const char *newline = memrchr(bytes, '\n', part);
        if (newline)
            ansi_filter->line = recent->length + (size_t)(newline - bytes) + 1;
        buf_add(recent, bytes, part);
        bytes += part;
        length -= part;
        if (recent->length == ANSI_FILTER_WINDOW) {
            size_t whole_lines = line_start(recent, ANSI_FILTER_WINDOW * 3 / 4);
            pass_on(ansi_filter,
                    whole_lines > ANSI_FILTER_WINDOW / 4 ? whole_lines : ANSI_FILTER_WINDOW * 3 / 4, into);
        }
    }
}

static void erase_rows(struct ansi_filter *ansi_filter)
{
    for (; ansi_filter->rows_up && ansi_filter->line; ansi_filter->rows_up--)
        ansi_filter->line = line_start(&ansi_filter->recent, ansi_filter->line - 1);
    ansi_filter->rows_up = 0;
    buf_truncate(&ansi_filter->recent, ansi_filter->line);
}

static void apply_sequence(struct ansi_filter *ansi_filter, char final)
{
    unsigned count = ansi_filter->parameter ? ansi_filter->parameter : 1;
    bool to_the_end = ansi_filter->parameter == 0;
    if (final == 'A' || final == 'F')
        ansi_filter->rows_up += ansi_filter->rows_up < PARAMETER_MAX ? count : 0;
    if (final == 'B' || final == 'E')
        ansi_filter->rows_up = 0;
    if (final == 'F' || (final == 'G' && count == 1))
        ansi_filter->returned = true;
    if (final == 'J' && to_the_end && (ansi_filter->returned || ansi_filter->rows_up))
        erase_rows(ansi_filter);
    if (final == 'K' && ansi_filter->rows_up <= 1 &&
        (ansi_filter->parameter == 2 || (to_the_end && ansi_filter->rows_up)))
        erase_rows(ansi_filter);
}

static void take_control(struct ansi_filter *ansi_filter, char byte)
{
    struct buf *recent = &ansi_filter->recent;
    if (byte == ESCAPE) {
        ansi_filter->state = ANSI_FILTER_ESCAPE;
        ansi_filter->parameter = ansi_filter->sequence_length = 0;
    } else if (byte == '\r') {
        ansi_filter->returned = true;
    } else if (byte == '\b' && !ansi_filter->returned && recent->length > ansi_filter->line) {
        const char *line = recent->data + ansi_filter->line;
        buf_truncate(recent, ansi_filter->line + utf8_boundary(line, recent->length - ansi_filter->line - 1));
    }
}

/* False if the byte is no part of the sequence, which has then ended. */
static bool take_sequence(struct ansi_filter *ansi_filter, unsigned char byte)
{
    enum ansi_filter_state state = ansi_filter->state;
    ansi_filter->state = ANSI_FILTER_TEXT;
    if (byte < ' ' || ++ansi_filter->sequence_length > SEQUENCE_MAX ||
        (byte >= DELETE && state != ANSI_FILTER_STRING))
        return false;
    if (state == ANSI_FILTER_STRING) {
        ansi_filter->state = state;
    } else if (state == ANSI_FILTER_ESCAPE) {
        if (byte < '0')
            ansi_filter->state = state;
        else if (ansi_filter->sequence_length == 1 && strchr("[]PX^_", byte))
            ansi_filter->state = byte == '[' ? ANSI_FILTER_CONTROL : ANSI_FILTER_STRING;
    } else if (byte >= '@') {
        apply_sequence(ansi_filter, (char)byte);
    } else {
        ansi_filter->state = state;
        if (byte >= '0' && byte <= '9' && ansi_filter->parameter < PARAMETER_MAX)
            ansi_filter->parameter = ansi_filter->parameter * 10 + (byte - '0');
    }
    return true;
}

/* NUL counts as text: it separates the names that `find -print0` lists. */
static bool is_text(unsigned char byte)
{
    return byte >= ' ' ? byte != DELETE : byte == '\n' || byte == '\t' || byte == '\0';
}

void ansi_filter_write(struct ansi_filter *ansi_filter, const char *bytes, size_t length,
                       const struct sink *into)
{
    for (size_t at = 0; at < length;) {
        if (ansi_filter->state != ANSI_FILTER_TEXT && take_sequence(ansi_filter, (unsigned char)bytes[at])) {
            at++;
            continue;
        }
        size_t start = at;
        while (at < length && is_text((unsigned char)bytes[at]))
            at++;
        if (at > start)
            add_text(ansi_filter, bytes + start, at - start, into);
        else
            take_control(ansi_filter, bytes[at++]);
    }
}

void ansi_filter_flush(struct ansi_filter *ansi_filter, bool ongoing, const struct sink *into)
{
    const struct buf *recent = &ansi_filter->recent;
    size_t last = recent->length ? utf8_boundary(recent->data, recent->length - 1) : 0;
    bool unfinished = ongoing && !utf8_valid(buf_text(recent) + last, recent->length - last);
    pass_on(ansi_filter, unfinished ? last : recent->length, into);
}

void ansi_filter_free(struct ansi_filter *ansi_filter)
{
    buf_free(&ansi_filter->recent);
}
