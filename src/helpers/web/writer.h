/* Lays out Markdown. Breaks, spaces and opening marks are held back until text follows, so an empty element
 * writes nothing. A zeroed writer is ready. */
#pragma once

#include <stdbool.h>

#include "base/buf.h"

enum gap {
    GAP_NONE,
    GAP_SPACE,
    GAP_LINE,
    GAP_PARAGRAPH,
};

struct writer {
    struct buf out;
    struct buf margin;     /* what starts each line: indentation and quote marks */
    struct buf first_line; /* replaces the margin once, to show list markers */
    size_t blank_margin;   /* how much of the margin an owed blank line has */
    struct buf opening;    /* inline marks that are owed */
    enum gap gap;
    const char *joint; /* if set, breaks are written as this, to stay on one line */
    bool cell, link;   /* in these, "|" and brackets are escaped */
};

void writer_gap(struct writer *writer, enum gap gap);
/* Running text: white space collapses, and what Markdown would take for structure is escaped. */
void writer_text(struct writer *writer, const char *text);
/* Written as it is. It holds no newline. */
void writer_literal(struct writer *writer, const char *text, size_t length);
/* Lines that are kept as they are, in a fence that they cannot close. */
void writer_code_block(struct writer *writer, const char *text, const char *language);
void writer_code_span(struct writer *writer, const char *text);

/* Holds back an opening mark. writer_close takes the result, and writes `closing` only if text came
 * between. */
size_t writer_open(struct writer *writer, const char *mark);
void writer_close(struct writer *writer, size_t opened, const char *closing);

/* Indents the lines that follow by the marker's width; "> " is repeated on each. writer_outdent takes the
 * result.
 */
size_t writer_indent(struct writer *writer, const char *marker);
void writer_outdent(struct writer *writer, size_t indented);

void writer_free(struct writer *writer);
