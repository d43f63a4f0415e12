/* Myers's greedy algorithm, on what is left between the common start and the common end. Row d of the trace
 * holds, for each diagonal k = x - y from -d to d in steps of two, the furthest x that d edits reach. */
#include "history/diff.h"

#include <stdbool.h>
#include <string.h>

#include "base/alloc.h"
#include "base/text.h"

#define CONTEXT 3

struct line {
    const char *bytes;
    size_t length; /* with the newline */
    bool edited;
};

struct lines {
    struct line *items;
    long count;
};

static struct lines split(struct diff_text text)
{
    size_t most = 1;
    for (size_t i = 0; i < text.length; i++)
        most += text.bytes[i] == '\n';
    struct lines lines = {xalloc(most * sizeof *lines.items)};
    for (size_t at = 0; at < text.length;) {
        const char *end = memchr(text.bytes + at, '\n', text.length - at);
        size_t length = end ? (size_t)(end - text.bytes) + 1 - at : text.length - at;
        lines.items[lines.count++] = (struct line){text.bytes + at, length};
        at += length;
    }
    return lines;
}

static bool equal(const struct line *left, const struct line *right)
{
    return left->length == right->length && memcmp(left->bytes, right->bytes, left->length) == 0;
}

static int *cell(int *trace, long edits, long diagonal)
{
    return &trace[edits * (edits + 1) / 2 + (diagonal + edits) / 2];
}

/* Whether the best way onto this diagonal adds a line, rather than removing one. */
static bool adds(int *trace, long edits, long diagonal)
{
    return diagonal == -edits || (diagonal != edits && *cell(trace, edits - 1, diagonal - 1) <
                                                           *cell(trace, edits - 1, diagonal + 1));
}

/* Returns the number of edits, or -1 if there are too many. */
static long search(int *trace, struct lines before, struct lines after)
{
    for (long edits = 0; edits <= DIFF_EDITS_MAX; edits++) {
        for (long diagonal = -edits; diagonal <= edits; diagonal += 2) {
            long x = 0;
            if (edits)
                x = adds(trace, edits, diagonal) ? *cell(trace, edits - 1, diagonal + 1)
                                                 : *cell(trace, edits - 1, diagonal - 1) + 1;
            while (x < before.count && x - diagonal < after.count &&
                   equal(&before.items[x], &after.items[x - diagonal]))
                x++;
            *cell(trace, edits, diagonal) = (int)x;
            if (x == before.count && x - diagonal == after.count)
                return edits;
        }
    }
    return -1;
}

static void mark_edits(struct lines before, struct lines after)
{
    while (before.count && after.count && equal(before.items, after.items)) {
        before = (struct lines){before.items + 1, before.count - 1};
        after = (struct lines){after.items + 1, after.count - 1};
    }
    while (before.count && after.count &&
           equal(&before.items[before.count - 1], &after.items[after.count - 1])) {
        before.count--;
        after.count--;
    }
    long most = before.count + after.count < DIFF_EDITS_MAX ? before.count + after.count : DIFF_EDITS_MAX;
    AUTO_FREE int *trace = xalloc((size_t)((most + 1) * (most + 2) / 2) * sizeof *trace);
    long edits = before.count && after.count ? search(trace, before, after) : -1;
    for (long i = 0; edits < 0 && i < before.count + after.count; i++)
        (i < before.count ? &before.items[i] : &after.items[i - before.count])->edited = true;
    for (long diagonal = before.count - after.count; edits > 0; edits--) {
        bool added = adds(trace, edits, diagonal);
        diagonal += added ? 1 : -1;
        long x = *cell(trace, edits - 1, diagonal);
        (added ? &after.items[x - diagonal] : &before.items[x])->edited = true;
    }
}

static void add_line(struct buf *into, char mark, const struct line *line)
{
    bool ended = line->bytes[line->length - 1] == '\n';
    const char *at = line->bytes, *end = at + line->length - ended;
    buf_add_char(into, mark);
    for (const char *tab; (tab = memchr(at, '\t', (size_t)(end - at))); at = tab + 1) {
        text_add_visible(into, at, (size_t)(tab - at));
        buf_add_char(into, '\t');
    }
    text_add_visible(into, at, (size_t)(end - at));
    buf_add_text(into, ended ? "\n" : "\n\\ No newline at end of file\n");
}

/* A place in both texts. */
struct cursor {
    struct lines before, after;
    long x, y;
};

/* Moves past one line, and returns its mark; 0 at the end. */
static char advance(struct cursor *cursor, const struct line **line)
{
    if (cursor->x < cursor->before.count && cursor->before.items[cursor->x].edited) {
        *line = &cursor->before.items[cursor->x++];
        return '-';
    }
    if (cursor->y == cursor->after.count)
        return 0;
    *line = &cursor->after.items[cursor->y++];
    cursor->x += !(*line)->edited;
    return (*line)->edited ? '+' : ' ';
}

/* Returns the place after the hunk's last edit and its context. `cursor` is just past its first edit. */
static struct cursor hunk_end(struct cursor cursor)
{
    struct cursor end = cursor;
    const struct line *line;
    char mark;
    for (long quiet = 0; quiet <= 2 * CONTEXT && (mark = advance(&cursor, &line));) {
        quiet = mark == ' ' ? quiet + 1 : 0;
        if (quiet <= CONTEXT)
            end = cursor;
    }
    return end;
}

static void add_hunk(struct buf *into, struct cursor at, const struct cursor *end)
{
    const struct line *line;
    buf_format(into, "@@ -%ld,%ld +%ld,%ld @@\n", at.x + (end->x > at.x), end->x - at.x,
               at.y + (end->y > at.y), end->y - at.y);
    for (char mark; (at.x < end->x || at.y < end->y) && (mark = advance(&at, &line));)
        add_line(into, mark, line);
}

void diff_add(struct buf *into, struct diff_text before, struct diff_text after)
{
    struct cursor cursor = {split(before), split(after)};
    mark_edits(cursor.before, cursor.after);
    const struct line *line;
    for (;;) {
        struct cursor start = cursor;
        char mark = advance(&cursor, &line);
        if (!mark)
            break;
        if (mark == ' ')
            continue;
        long context = start.x < CONTEXT ? start.x : CONTEXT;
        start.x -= context;
        start.y -= context;
        cursor = hunk_end(cursor);
        add_hunk(into, start, &cursor);
    }
    free(cursor.before.items);
    free(cursor.after.items);
}
