#include "tools/web/slice.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "tools/web/document.h"

static size_t read_number(const char **at)
{
    *at += strspn(*at, " ");
    char *end = (char *)*at;
    size_t number = isdigit((unsigned char)**at) ? strtoul(*at, &end, 10) : SIZE_MAX;
    *at = end + strspn(end, " ");
    return number;
}

int slice_parse_pages(const char *text, struct position *position, struct error *error)
{
    size_t first = read_number(&text), last = first;
    if (*text == '-') {
        text++;
        last = read_number(&text);
    }
    if (*text || !first || first == SIZE_MAX || last < first)
        return error_set(error, EINVAL, "pages",
                         "give one page or one range, from 1: \"7\", \"3-9\" or \"3-\"");
    position->first_page = first;
    position->last_page = last;
    return 0;
}

static bool starts_character(char byte)
{
    return (byte & 0xc0) != 0x80;
}

static size_t count_characters(const char *start, const char *end)
{
    size_t count = 0;
    for (; start < end; start++)
        count += starts_character(*start);
    return count;
}

const char *slice_find_page(const char *text, size_t page)
{
    for (; page > 1 && *text; page--)
        text = strchrnul(text + 1, PAGE_BREAK);
    return text;
}

static const char *choose_end(const char *start, bool paged)
{
    const char *page = paged ? memrchr(start + 1, PAGE_BREAK, SLICE_BYTES) : NULL;
    const char *line = memrchr(start + SLICE_BYTES / 2, '\n', SLICE_BYTES / 2);
    return page ? page : line ? line + 1 : start + utf8_boundary(start, SLICE_BYTES);
}

/* The position of `at`, relative to the page that it is on, so that the start of a page has offset 0. */
static struct position locate(const char *text, const char *at, size_t last_page)
{
    struct position position = {1, last_page};
    for (const char *next; (next = slice_find_page(text, 2)) <= at; text = next)
        position.first_page++;
    position.offset = count_characters(text, at);
    return position;
}

int slice_cut(const struct buf *text, size_t pages, struct position position, struct slice *slice,
              struct error *error)
{
    if (position.first_page && !pages)
        return error_set(error, EINVAL, "pages", "only a PDF has pages; use offset for this document");
    if (position.first_page > pages)
        return error_set(error, EINVAL, "pages", "the document has %zu", pages);
    size_t last_page = position.first_page && position.last_page < pages ? position.last_page : pages;
    const char *whole = buf_text(text), *start = slice_find_page(whole, position.first_page);
    const char *end = pages ? slice_find_page(whole, last_page + 1) : whole + text->length;
    size_t total = count_characters(start, end);
    if (position.offset && position.offset >= total)
        return error_set(error, EINVAL, "offset", "%s only %zu characters",
                         position.first_page ? "those pages have" : "the document has", total);
    for (size_t left = position.offset; left; left -= starts_character(*start))
        start++;
    bool more = (size_t)(end - start) > SLICE_BYTES;
    if (more)
        end = choose_end(start, pages > 0);
    *slice = (struct slice){start, (size_t)(end - start), count_characters(start, end), total, more};
    if (more)
        slice->next = pages ? locate(whole, end, last_page)
                            : (struct position){.offset = position.offset + slice->characters};
    return 0;
}
