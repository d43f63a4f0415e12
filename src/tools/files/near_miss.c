/* A line is reduced to the set of its pairs of neighbouring bytes, hashed into a few words, with white space
 * and case ignored. The score of a place is how much of the first wanted lines is found in the lines there.
 */
#include "tools/files/near_miss.h"

#include <stdint.h>
#include <string.h>

#include "base/text.h"

#define COMPARED_LINES 8
#define MISSES 3
#define SHOWN_LINES 6
#define SHOWN_BYTES 300
#define SEARCHED_LINES 1000000
#define WORDS 16
#define CLOSE_ENOUGH 0.6

struct pairs {
    uint64_t bits[WORDS];
    unsigned count;
};

struct miss {
    double score;
    size_t number;
    const char *start;
};

static const char *line_end(const char *line, const char *end)
{
    const char *newline = memchr(line, '\n', (size_t)(end - line));
    return newline ? newline : end;
}

static const char *next_line(const char *line, const char *end)
{
    line = line_end(line, end);
    return line < end ? line + 1 : end;
}

static struct pairs pairs_of(const char *line, const char *end)
{
    struct pairs pairs = {0};
    for (uint32_t previous = 0; line < end && *line != '\n'; line++) {
        uint32_t byte = (unsigned char)*line;
        if (byte <= ' ')
            continue;
        byte |= byte >= 'A' && byte <= 'Z' ? 0x20 : 0;
        uint32_t bit = ((previous << 8 | byte) * 2654435761U >> 16) % (WORDS * 64);
        pairs.count += !(pairs.bits[bit / 64] >> bit % 64 & 1);
        pairs.bits[bit / 64] |= 1ULL << bit % 64;
        previous = byte;
    }
    return pairs;
}

static unsigned shared(const struct pairs *left, const struct pairs *right)
{
    unsigned count = 0;
    for (size_t i = 0; i < WORDS; i++)
        if (left->bits[i] & right->bits[i])
            count += (unsigned)__builtin_popcountll(left->bits[i] & right->bits[i]);
    return count;
}

/* `found` is a ring, whose first line is at `first`. What is wanted may be a part of a line, so what a line
 * has beyond it counts for little. */
static double score_of(const struct pairs *wanted, const struct pairs *found, size_t first, size_t count)
{
    double common = 0, asked = 0, present = 0;
    for (size_t i = 0; i < count; i++) {
        common += shared(&wanted[i], &found[(first + i) % count]);
        asked += wanted[i].count;
        present += found[(first + i) % count].count;
    }
    return asked > 0 ? common / (asked + (present - common) / 10) : 0;
}

static void rank(struct miss *best, struct miss miss)
{
    for (size_t i = 0; i < MISSES && miss.score >= CLOSE_ENOUGH; i++) {
        if (miss.score > best[i].score) {
            struct miss displaced = best[i];
            best[i] = miss;
            miss = displaced;
        }
    }
}

static void search(const char *text, const char *end, const char *wanted, const char *wanted_end,
                   struct miss *best)
{
    struct pairs asked[COMPARED_LINES], found[COMPARED_LINES];
    size_t count = 0;
    for (; count < COMPARED_LINES && wanted < wanted_end; wanted = next_line(wanted, wanted_end))
        asked[count++] = pairs_of(wanted, wanted_end);
    const char *ahead = text;
    for (size_t i = 0; i < count; i++, ahead = next_line(ahead, end))
        found[i] = pairs_of(ahead, end);
    for (size_t index = 0; count && text < end && index < SEARCHED_LINES; index++) {
        rank(best, (struct miss){score_of(asked, found, index, count), index + 1, text});
        found[index % count] = pairs_of(ahead, end);
        ahead = next_line(ahead, end);
        text = next_line(text, end);
    }
}

static void add_clipped(struct buf *into, const char *line, const char *end, bool visible)
{
    size_t length = (size_t)(line_end(line, end) - line);
    size_t shown = length > SHOWN_BYTES ? utf8_boundary(line, SHOWN_BYTES) : length;
    (visible ? text_add_visible : utf8_add_repaired)(into, line, shown);
    if (shown < length)
        buf_add_text(into, "...");
}

/* The first wanted line may be the end of a line, and the last one the start of a line. */
static bool line_fits(const char *line, const char *end, const char *wanted, const char *wanted_end,
                      bool first)
{
    size_t length = (size_t)(line_end(line, end) - line),
           asked = (size_t)(line_end(wanted, wanted_end) - wanted);
    bool last = wanted + asked == wanted_end;
    if (asked > length || (first && last) || (!first && !last && asked != length))
        return false;
    return memcmp(first ? line + length - asked : line, wanted, asked) == 0;
}

static void add_miss(struct buf *into, const struct miss *miss, const char *end, const char *wanted,
                     const char *wanted_end)
{
    const char *line = miss->start;
    size_t number = miss->number;
    while (next_line(wanted, wanted_end) < wanted_end && next_line(line, end) < end &&
           line_fits(line, end, wanted, wanted_end, number == miss->number)) {
        line = next_line(line, end);
        wanted = next_line(wanted, wanted_end);
        number++;
    }
    buf_format(into, "A near miss starts at line %zu, and differs at line %zu:\n  old_string has \"",
               miss->number, number);
    add_clipped(into, wanted, wanted_end, true);
    buf_add_text(into, "\"\n  the file has   \"");
    add_clipped(into, line, end, true);
    buf_add_text(into, "\"\n");
    for (size_t i = 0; i < SHOWN_LINES && line < end && wanted < wanted_end; i++) {
        buf_format(into, "%6zu\t", number + i);
        add_clipped(into, line, end, false);
        buf_add_char(into, '\n');
        line = next_line(line, end);
        wanted = next_line(wanted, wanted_end);
    }
}

void near_misses_add(struct buf *into, const char *text, size_t length, const char *wanted)
{
    struct miss best[MISSES] = {0};
    const char *wanted_end = wanted + strlen(wanted);
    search(text, text + length, wanted, wanted_end, best);
    for (size_t i = 0; i < MISSES && best[i].start && best[i].score > best[0].score * 0.9; i++)
        add_miss(into, &best[i], text + length, wanted, wanted_end);
}
