#include "helpers/web/writer.h"

#include <string.h>

#include "base/text.h"

#define MARGIN_MAX 60

void writer_gap(struct writer *writer, enum gap gap)
{
    /* An item's marker stays with its first paragraph. */
    if (gap > writer->gap && !writer->first_line.length) {
        writer->gap = gap;
        writer->blank_margin = writer->margin.length;
    }
}

static void add_blank_line(struct writer *writer, size_t margin)
{
    while (margin && writer->margin.data[margin - 1] == ' ')
        margin--;
    buf_add(&writer->out, writer->margin.data, margin);
    buf_add_char(&writer->out, '\n');
}

/* Returns whether the text that follows is the first thing on its line. */
static bool settle(struct writer *writer)
{
    struct buf *out = &writer->out;
    bool breaks = writer->gap >= GAP_LINE, starts = !out->length || (breaks && !writer->joint);
    if (out->length && writer->gap)
        buf_add_text(out, !breaks ? " " : writer->joint ? writer->joint : "\n");
    if (out->length && starts && writer->gap == GAP_PARAGRAPH)
        add_blank_line(writer, writer->blank_margin);
    if (starts)
        buf_add_text(out, buf_text(writer->first_line.length ? &writer->first_line : &writer->margin));
    starts = starts && !writer->opening.length;
    buf_add_text(out, buf_text(&writer->opening));
    buf_truncate(&writer->opening, 0);
    buf_truncate(&writer->first_line, 0);
    writer->gap = GAP_NONE;
    return starts;
}

void writer_literal(struct writer *writer, const char *text, size_t length)
{
    settle(writer);
    buf_add(&writer->out, text, length);
}

/* The length of the white space or control character at `text`, or 0. */
static size_t blank_length(const char *text)
{
    return (unsigned char)text[0] <= ' ' ? 1 : text[0] == '\xc2' && text[1] == '\xa0' ? 2 : 0;
}

static bool looks_like_structure(const char *text)
{
    size_t hashes = strspn(text, "#");
    return (hashes && blank_length(text + hashes)) || text[0] == '>' || text_after(text, "```") ||
           text_after(text, "~~~");
}

void writer_text(struct writer *writer, const char *text)
{
    while (*text) {
        size_t blank = blank_length(text);
        if (blank) {
            writer_gap(writer, GAP_SPACE);
            text += blank;
            continue;
        }
        if (settle(writer) && !writer->joint && looks_like_structure(text))
            buf_add_char(&writer->out, '\\');
        for (; !blank_length(text); text++) {
            if ((writer->cell && *text == '|') || (writer->link && (*text == '[' || *text == ']')))
                buf_add_char(&writer->out, '\\');
            buf_add_char(&writer->out, *text);
        }
    }
}

static void add_fence(struct buf *fence, const char *text, size_t shortest)
{
    for (size_t run; (text = strchr(text, '`')); text += run)
        if ((run = strspn(text, "`")) >= shortest)
            shortest = run + 1;
    while (shortest--)
        buf_add_char(fence, '`');
}

void writer_code_span(struct writer *writer, const char *text)
{
    AUTO_BUF struct buf mark = {0}, closing = {0};
    add_fence(&mark, text, 1);
    buf_format(&closing, "%s%s", mark.length > 1 ? " " : "", mark.data);
    buf_add_text(&mark, mark.length > 1 ? " " : "");
    bool link = writer->link;
    writer->link = false;
    size_t opened = writer_open(writer, mark.data);
    writer_text(writer, text);
    writer_close(writer, opened, closing.data);
    writer->link = link;
}

void writer_code_block(struct writer *writer, const char *text, const char *language)
{
    const char *end = text + strlen(text);
    while (end > text && blank_length(end - 1))
        end--;
    if (end == text)
        return;
    AUTO_BUF struct buf fence = {0};
    add_fence(&fence, text, 3);
    writer_gap(writer, GAP_PARAGRAPH);
    writer_literal(writer, fence.data, fence.length);
    buf_format(&writer->out, "%s\n", language);
    for (const char *line = text + strspn(text, "\n"), *next; line < end; line = next + 1) {
        next = strchrnul(line, '\n');
        if (next == line)
            add_blank_line(writer, writer->margin.length);
        else
            buf_format(&writer->out, "%s%.*s\n", buf_text(&writer->margin), (int)(next - line), line);
    }
    buf_format(&writer->out, "%s%s", buf_text(&writer->margin), fence.data);
    writer_gap(writer, GAP_PARAGRAPH);
}

size_t writer_open(struct writer *writer, const char *mark)
{
    size_t before = writer->opening.length;
    buf_add_text(&writer->opening, mark);
    return before;
}

void writer_close(struct writer *writer, size_t opened, const char *closing)
{
    if (writer->opening.length)
        buf_truncate(&writer->opening, opened);
    else
        buf_add_text(&writer->out, closing);
}

size_t writer_indent(struct writer *writer, const char *marker)
{
    size_t before = writer->margin.length;
    if (writer->joint || before > MARGIN_MAX)
        return before;
    writer_gap(writer, GAP_LINE);
    if (!writer->first_line.length)
        buf_add_text(&writer->first_line, buf_text(&writer->margin));
    buf_add_text(&writer->first_line, marker);
    buf_format(&writer->margin, "%*s", (int)strlen(marker), marker[0] == '>' ? marker : "");
    return before;
}

void writer_outdent(struct writer *writer, size_t indented)
{
    buf_truncate(&writer->margin, indented);
    buf_truncate(&writer->first_line, indented);
    if (text_equal(buf_text(&writer->first_line), buf_text(&writer->margin)))
        buf_truncate(&writer->first_line, 0);
    if (writer->blank_margin > indented)
        writer->blank_margin = indented;
    writer_gap(writer, GAP_LINE);
}

void writer_free(struct writer *writer)
{
    buf_free(&writer->out);
    buf_free(&writer->margin);
    buf_free(&writer->first_line);
    buf_free(&writer->opening);
}
