/* The part of a document that one call returns. Pure functions, on valid UTF-8 without NULs. */
#pragma once

#include "base/buf.h"
#include "base/error.h"

#include <stdbool.h>

#define SLICE_BYTES (24 * KIB)

/* A selection of pages, and the characters to skip in it. A document without pages has 0 for both pages. */
struct position {
    size_t first_page, last_page;
    size_t offset;
};

struct slice {
    const char *text;
    size_t length, characters;
    size_t total_characters; /* in the selection */
    bool more;
    struct position next; /* if there is more */
};

/* Reads "7", "3-9" or "3-". An open end is SIZE_MAX. */
MUST_CHECK int slice_parse_pages(const char *text, struct position *position, struct error *error);
/* `pages` is the document's count, or 0. Fails for a position that the document does not have. A slice ends
 * at a page break or a line's end where one is near. */
MUST_CHECK int slice_cut(const struct buf *text, size_t pages, struct position position, struct slice *slice,
                         struct error *error);
/* The start of a page, which is its break; the end of the text if there is no such page. */
const char *slice_find_page(const char *text, size_t page);
