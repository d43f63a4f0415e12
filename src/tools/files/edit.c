/* The file is decoded into plain text, which is searched. A cursor then steps through the file and the plain
 * text together, to find the bytes of each match. Only the part in which the old and the new text differ is
 * encoded afresh: the lines that they share keep their own endings. */
#include "tools/files/edit.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"

#define PLAIN_INVALID 0xff
/* How far ahead a new line is looked for among the old ones. */
#define LINES_SEARCHED 256

struct edit_cursor {
    const struct text_format *format;
    bool literal; /* line endings are characters like any other */
    const char *bytes;
    size_t length;
    size_t at, plain_at, line;
    const char *ending; /* the last line ending that it passed */
};

/* Passes one character or line ending, and returns what stands for it in the plain text. */
static uint32_t step(struct edit_cursor *cursor)
{
    enum encoding encoding = cursor->format->encoding;
    uint32_t code, next = 0;
    cursor->at += encoding_decode(encoding, cursor->bytes + cursor->at, cursor->length - cursor->at, &code);
    if (code == '\r' && !cursor->literal && cursor->at < cursor->length)
        encoding_decode(encoding, cursor->bytes + cursor->at, cursor->length - cursor->at, &next);
    if (next == '\n' || code == (uint32_t)cursor->format->newline) {
        cursor->ending = next == '\n' ? "\r\n" : code == '\r' ? "\r" : "\n";
        cursor->at += next == '\n' ? encoding_unit(encoding) : 0;
        cursor->line++;
        code = cursor->literal ? code : '\n';
    }
    cursor->plain_at += code == CODE_INVALID && encoding == ENCODING_UTF8 ? BYTE_MARK_LENGTH
                        : code < 0x80 || code == CODE_INVALID             ? 1
                        : code < 0x800                                    ? 2
                        : code < 0x10000                                  ? 3
                                                                          : 4;
    return code;
}

static void advance(struct edit_cursor *cursor, size_t plain_at)
{
    while (cursor->plain_at < plain_at)
        step(cursor);
}

static void decode(struct edit_cursor cursor, struct edit *edit)
{
    struct buf *plain = &edit->plain;
    buf_reserve(plain, cursor.length);
    while (cursor.at < cursor.length) {
        const char *earlier = cursor.line > 1 ? cursor.ending : NULL;
        uint32_t code = step(&cursor);
        edit->is_mixed |= earlier && earlier[0] != cursor.ending[0];
        bool is_marked = code == CODE_INVALID && cursor.format->encoding == ENCODING_UTF8;
        edit->has_marks |= is_marked;
        if (is_marked)
            buf_format(plain, BYTE_MARK, (unsigned char)cursor.bytes[cursor.at - 1]);
        else if (code == CODE_INVALID)
            buf_add_char(plain, (char)PLAIN_INVALID);
        else
            utf8_add(plain, code);
    }
}

/* Moves past the end of the line that holds this place, or to the end of the file. */
static void find_ending(struct edit_cursor *scout, size_t plain_at)
{
    if (scout->plain_at > plain_at)
        return;
    advance(scout, plain_at);
    for (size_t line = scout->line; scout->line == line && scout->at < scout->length;)
        step(scout);
}

/* The lines of one match that no new line has been found among. */
struct old_lines {
    struct edit_cursor cursor;
    size_t at, end;   /* in the plain text */
    int64_t patience; /* how many more bytes may be searched */
};

static bool begin_alike(const char *new, const char *old, size_t old_length)
{
    size_t at = 0;
    while (at < old_length && new[at] == old[at] && new[at] != '\n')
        at++;
    return at == old_length ? !new[at] || new[at] == '\n' : new[at] == old[at];
}

/* The ending of the old line that is the same as the new one which ends here, or NULL. Old lines are passed
 * over only if the next is the same too, since a blank line or a brace is found anywhere. */
static const char *find_kept_ending(const struct edit *edit, const char *newline, struct old_lines *old)
{
    const char *before = memrchr(edit->new_text, '\n', (size_t)(newline - edit->new_text));
    const char *line = before ? before + 1 : edit->new_text, *plain = edit->plain.data;
    size_t length = (size_t)(newline - line) + 1;
    for (size_t at = old->at, next, count = 0; count < LINES_SEARCHED && old->patience > 0;
         at = next, count++) {
        const char *found = memchr(plain + at, '\n', old->end - at);
        next = found ? (size_t)(found - plain) + 1 : old->end;
        old->patience -= (int64_t)(next - at);
        if (!found)
            break;
        if (next - at == length && memcmp(plain + at, line, length) == 0 &&
            (!count || begin_alike(newline + 1, plain + next, old->end - next))) {
            advance(&old->cursor, old->at = next);
            return old->cursor.ending;
        }
    }
    return NULL;
}

/* A line that stays keeps its ending. Each other copies the next of those in the replaced text, which ends at
 * `plain_end`, and then that of its last line. */
static bool encode(struct edit *edit, const char *text, size_t length, struct edit_cursor *scout,
                   size_t plain_end, struct old_lines *old)
{
    enum encoding encoding = edit->format.encoding;
    for (size_t at = 0; at < length;) {
        const char *here = text + at;
        bool after_return = here > edit->new_text && here[-1] == '\r';
        uint32_t code;
        if (edit->has_marks && length - at >= BYTE_MARK_LENGTH && byte_mark_read(here)) {
            buf_add_char(&edit->output, (char)byte_mark_read(here));
            at += BYTE_MARK_LENGTH;
            continue;
        }
        at += encoding_decode(ENCODING_UTF8, here, length - at, &code);
        if (code == '\n' && !scout->literal && !after_return) {
            for (const char *part = (edit->is_mixed ? find_kept_ending(edit, here, old) : NULL)
                                        ?: scout->ending;
                 *part; part++)
                encoding_add(encoding, &edit->output, (uint32_t)*part);
            if (scout->plain_at <= plain_end)
                find_ending(scout, scout->plain_at);
        } else if (code >= 0x80 && edit->has_marks && !edit->is_named_utf8) {
            return false;
        } else {
            encoding_add(encoding, &edit->output, code);
        }
    }
    return true;
}

struct difference {
    size_t start;                  /* the length of the start that both texts share */
    size_t old_length, new_length; /* of what follows, up to the end that they share */
};

static bool is_inside_mark(const char *text, size_t at)
{
    for (size_t back = 1; back < BYTE_MARK_LENGTH && back <= at; back++)
        if (byte_mark_read(text + at - back))
            return true;
    return false;
}

static struct difference differ(const char *old, const char *new)
{
    size_t start = 0, old_end = strlen(old), new_end = strlen(new);
    while (old[start] && old[start] == new[start])
        start++;
    while (is_inside_mark(old, start) || is_inside_mark(new, start))
        start--;
    start = utf8_boundary(old, start);
    while (old_end > start && new_end > start && old[old_end - 1] == new[new_end - 1]) {
        old_end--;
        new_end--;
    }
    /* Split no character, mark or CRLF. */
    while ((old[old_end] & 0xc0) == 0x80 || is_inside_mark(old, old_end) || is_inside_mark(new, new_end) ||
           (new_end && new[new_end - 1] == '\r' && new[new_end] == '\n' && old[old_end])) {
        old_end++;
        new_end++;
    }
    return (struct difference){start, old_end - start, new_end - start};
}

static size_t find(const struct edit *edit, size_t from, size_t length)
{
    const char *match = memmem(edit->plain.data + from, edit->plain.length - from, edit->old_text, length);
    return match ? (size_t)(match - edit->plain.data) : SIZE_MAX;
}

/* If the match must be unique, overlapping matches count too, and counting stops after the first few. */
static void count_matches(struct edit *edit, struct edit_cursor cursor)
{
    size_t length = strlen(edit->old_text), stride = edit->all ? length : 1;
    for (size_t at = find(edit, 0, length); at != SIZE_MAX; at = find(edit, at + stride, length)) {
        if (edit->matches < EDIT_LINES_LISTED) {
            advance(&cursor, at);
            edit->lines[edit->matches] = cursor.line;
        }
        if (++edit->matches > EDIT_LINES_LISTED && !edit->all)
            return;
    }
}

/* In Shift JIS, GBK, Big5 and their like, a byte from 0x30 up that follows one from 0x80 up may be the rest
 * of a character. In GB 18030, so may one after that. */
static bool may_split(const struct edit *edit, struct edit_cursor cursor, size_t plain_at)
{
    if (!edit->has_marks)
        return false;
    advance(&cursor, plain_at);
    const unsigned char *next = (const unsigned char *)cursor.bytes + cursor.at;
    if (cursor.plain_at != plain_at)
        return true;
    if (edit->is_named_utf8 || !cursor.at || cursor.at == cursor.length || *next < '0')
        return false;
    return next[-1] >= 0x80 || (cursor.at > 1 && next[-2] >= 0x80 && isdigit(next[-1]) && *next >= 0x80);
}

static enum edit_outcome replace_matches(struct edit *edit, struct edit_cursor cursor)
{
    struct difference difference = differ(edit->old_text, edit->new_text);
    struct edit_cursor scout = cursor;
    size_t length = strlen(edit->old_text), copied = 0;
    for (size_t at = find(edit, 0, length); at != SIZE_MAX; at = find(edit, at + length, length)) {
        size_t start = at + difference.start, end = start + difference.old_length;
        if (may_split(edit, cursor, at) || may_split(edit, cursor, start) || may_split(edit, cursor, end) ||
            may_split(edit, cursor, at + length))
            return EDIT_MAY_SPLIT;
        const char *shared = memrchr(edit->old_text, '\n', difference.start);
        struct old_lines old = {cursor, at + (shared ? (size_t)(shared - edit->old_text) + 1 : 0),
                                at + length, (int64_t)length * LINES_SEARCHED};
        advance(&cursor, start);
        buf_add(&edit->output, cursor.bytes + copied, cursor.at - copied);
        find_ending(&scout, start);
        if (!encode(edit, edit->new_text + difference.start, difference.new_length, &scout, end, &old))
            return EDIT_MIXES;
        advance(&cursor, end);
        copied = cursor.at;
        if (edit->output.length > edit->limit)
            return EDIT_TOO_LARGE;
    }
    buf_add(&edit->output, cursor.bytes + copied, cursor.length - copied);
    return EDIT_DONE;
}

enum edit_outcome edit_apply(struct edit *edit, const char *bytes, size_t length)
{
    edit->format = text_format_of(bytes, length);
    if (edit->format.encoding == ENCODING_BINARY)
        return EDIT_BINARY;
    struct edit_cursor start = {&edit->format,
                                strchr(edit->old_text, '\r') != NULL,
                                bytes,
                                length,
                                .at = edit->format.mark,
                                .line = 1,
                                .ending = "\n"};
    decode(start, edit);
    count_matches(edit, start);
    if (!edit->matches)
        return EDIT_NO_MATCH;
    return edit->matches > 1 && !edit->all ? EDIT_AMBIGUOUS : replace_matches(edit, start);
}

void edit_free(struct edit *edit)
{
    buf_free(&edit->plain);
    buf_free(&edit->output);
}
