/* Reads ripgrep's output as it streams, in bounded memory, and keeps one page of it. Pure. The output is
 * untrusted: whatever does not fit the format is passed over. */
#pragma once

#include <stdint.h>

#include "base/buf.h"
#include "base/strv.h"

#define PAGE_BYTES (32 * KIB)
#define SKIPPED_NAMED 5

/* Copies one JSON message, but for the end of each very long string and all but the first item of an array.
 */
struct shrinker {
    bool in_string, escaped, cutting, in_array, past_first;
    unsigned hex_digits, depth;
    size_t string_length;
};

struct skipped {
    size_t count;
    struct strv names; /* the first few */
};

struct page {
    bool files;            /* the output is of --files --null, not of --json */
    const char *prefix;    /* what to put before each path */
    const char *name_glob; /* for files: a further glob to match, or NULL */
    int64_t offset, limit, context;

    struct buf text;
    int64_t skipped, shown;
    bool more;     /* a result follows the page: ripgrep can be stopped */
    bool searched; /* ripgrep got as far as its summary */
    struct skipped ignored, errors;
    struct buf complaint; /* the start of what it wrote to stderr, without --debug's lines */

    struct shrinker shrinker;
    struct buf message, diagnostic, path;
    struct buf before;        /* context that is shown only if the next match is */
    int64_t before_line;      /* where that starts */
    int64_t match_line, line; /* the last match, and the last line, shown from this file; 0 if none */
};

void page_write(struct page *page, const char *bytes, size_t length);
void page_write_diagnostics(struct page *page, const char *bytes, size_t length);
void page_free(struct page *page);
#define AUTO_PAGE AUTO(page_free)
