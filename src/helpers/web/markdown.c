/* One walk over the tree, with a function for each role that an element can have. Markdown has no blocks
 * inside marks or table cells, so where a page puts them there, the mark or the table gives way and the text
 * stays. */
#include "helpers/web/markdown.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/strv.h"
#include "base/text.h"
#include "helpers/web/link.h"
#include "helpers/web/tree.h"
#include "helpers/web/writer.h"

#define SPAN_COLUMNS_MAX 128
#define NUMBER_MAX 999999999
/* Elements that lose their meaning when they are put on one line. */
#define LARGE_ROLES (ROLE_BIT(ROLE_TABLE) | ROLE_BIT(ROLE_PREFORMATTED))

struct list {
    bool ordered;
    long next, step;
};

struct conversion {
    struct writer *writer;
    const char *base;
    size_t room;
    unsigned depth;
    unsigned inside; /* the roles of the enclosing elements */
    struct list *list;
};

struct html_table {
    struct buf rows;
    size_t columns, first_row_length, first_row_columns;
    bool has_header;
    long spanned[SPAN_COLUMNS_MAX]; /* rows for which each column is still covered by a cell above */
};

static void render(struct conversion page, const GumboNode *node);

static void render_children(struct conversion page, const GumboNode *node)
{
    const GumboNode *child;
    page.inside |= ROLE_BIT(tree_role(node));
    for (size_t i = 0; page.writer->out.length <= page.room && (child = tree_child(node, i)); i++)
        render(page, child);
}

static void render_apart(struct conversion page, const GumboNode *node, enum gap gap)
{
    writer_gap(page.writer, gap);
    render_children(page, node);
    writer_gap(page.writer, gap);
}

/* The node's content on one line, to be freed. */
static char *one_line(struct conversion page, const GumboNode *node, struct writer style)
{
    AUTO(writer_free) struct writer writer = style;
    page.writer = &writer;
    render_children(page, node);
    return buf_take(&writer.out);
}

static void render_block(struct conversion page, const GumboNode *node)
{
    enum role role = tree_role(node);
    render_apart(page, node, role == ROLE_WORD ? GAP_SPACE : role == ROLE_LINE ? GAP_LINE : GAP_PARAGRAPH);
}

static void render_text(struct conversion page, const GumboNode *node)
{
    writer_text(page.writer, node->v.text.text);
}

static void render_break(struct conversion page, const GumboNode *node)
{
    bool rule = tree_role(node) == ROLE_RULE;
    writer_gap(page.writer, rule || page.writer->gap == GAP_LINE ? GAP_PARAGRAPH : GAP_LINE);
    if (rule && !page.writer->joint) {
        writer_literal(page.writer, "---", 3);
        writer_gap(page.writer, GAP_PARAGRAPH);
    }
}

static void render_marked(struct conversion page, const GumboNode *node)
{
    static const char *const marks[ROLE_COUNT][2] = {
        [ROLE_STRONG] = {"**", "**"},         [ROLE_EMPHASIS] = {"*", "*"},
        [ROLE_DELETED] = {"~~", "~~"},        [ROLE_RAISED] = {"<sup>", "</sup>"},
        [ROLE_LOWERED] = {"<sub>", "</sub>"}, [ROLE_QUOTED] = {"\"", "\""}};
    enum role role = tree_role(node);
    if ((page.inside & ROLE_BIT(role)) || tree_has(node, BLOCK_ROLES)) {
        render_children(page, node);
        return;
    }
    size_t opened = writer_open(page.writer, marks[role][0]);
    render_children(page, node);
    writer_close(page.writer, opened, marks[role][1]);
}

/* From a class such as "language-c" on the block, its code element or a wrapper. To be freed. */
static char *language_of(const GumboNode *node)
{
    static const char *const prefixes[] = {"language-", "lang-", "highlight-source-", "highlight-"};
    const GumboNode *places[] = {tree_child(node, 0), node, node->parent, node->parent->parent};
    for (size_t i = 0; i < COUNT(places) * COUNT(prefixes); i++) {
        const char *classes = tree_attribute(places[i / COUNT(prefixes)], "class");
        const char *prefix = prefixes[i % COUNT(prefixes)], *name = classes ? strstr(classes, prefix) : NULL;
        if (name)
            return xstrndup(name + strlen(prefix),
                            strspn(name + strlen(prefix), "abcdefghijklmnopqrstuvwxyz0123456789+#-"));
    }
    return xstrdup("");
}

static void render_code(struct conversion page, const GumboNode *node)
{
    bool block = tree_role(node) == ROLE_PREFORMATTED;
    if (!block && tree_has(node, ROLE_BIT(ROLE_LINK) | BLOCK_ROLES)) {
        render_children(page, node);
        return;
    }
    AUTO_BUF struct buf text = {0};
    tree_add_text(node, &text);
    AUTO_FREE char *language = block && !page.writer->joint ? language_of(node) : NULL;
    if (language)
        writer_code_block(page.writer, buf_text(&text), language);
    else
        writer_code_span(page.writer, buf_text(&text));
}

static void render_link(struct conversion page, const GumboNode *node)
{
    static const char *const permalink_signs[] = {"", "¶", "#", "§", "🔗", "\u200b", NULL};
    const char *reference = tree_attribute(node, "href");
    AUTO_FREE char *target = reference && !page.writer->link ? link_resolve(page.base, reference) : NULL;
    if (!target || tree_has(node, LARGE_ROLES)) {
        render_children(page, node);
        return;
    }
    AUTO_FREE char *label =
        one_line(page, node, (struct writer){.joint = " ", .link = true, .cell = page.writer->cell});
    AUTO_BUF struct buf text = {0};
    tree_add_text(node, &text);
    enum gap around = tree_has(node, BLOCK_ROLES) ? GAP_LINE : GAP_NONE;
    writer_gap(page.writer, !around && isspace((unsigned char)buf_text(&text)[0]) ? GAP_SPACE : around);
    if (label[0] && !(reference[0] == '#' && text_matches_any(label, permalink_signs))) {
        AUTO_FREE char *link =
            text_equal(label, target) ? xformat("<%s>", target) : xformat("[%s](%s)", label, target);
        writer_literal(page.writer, link, strlen(link));
    }
    bool ends_blank = text.length && isspace((unsigned char)text.data[text.length - 1]);
    writer_gap(page.writer, !around && ends_blank ? GAP_SPACE : around);
}

/* An image without a description is decoration. */
static void render_image(struct conversion page, const GumboNode *node)
{
    const char *description = tree_attribute(node, "alt"), *source = tree_attribute(node, "src");
    struct writer *writer = page.writer;
    AUTO_FREE char *target = source && !writer->link ? link_resolve(page.base, source) : NULL;
    if (!target) {
        writer_text(writer, description ? description : "");
        return;
    }
    AUTO_FREE char *closing = xformat("](%s)", target);
    size_t opened = writer_open(writer, "![");
    writer->link = true;
    writer_text(writer, description ? description : "");
    writer->link = false;
    writer_close(writer, opened, closing);
}

/* Prefer a formula's TeX source: its symbols alone, without their layout, lose the meaning. */
static void render_formula(struct conversion page, const GumboNode *node)
{
    const char *description = tree_attribute(node, "alttext");
    AUTO_BUF struct buf source = {0};
    buf_add_text(&source, description ? description : "");
    for (const GumboNode *part = node; part && !source.length; part = tree_next(part, node, true))
        if (text_equal(tree_attribute(part, "encoding"), "application/x-tex"))
            tree_add_text(part, &source);
    AUTO_FREE char *symbols = source.length ? NULL : one_line(page, node, (struct writer){.joint = " "});
    size_t opened = writer_open(page.writer, "$");
    writer_text(page.writer, symbols ? symbols : buf_text(&source));
    writer_close(page.writer, opened, "$");
}

static void render_frame(struct conversion page, const GumboNode *node)
{
    const char *source = tree_attribute(node, "src");
    AUTO_FREE char *target = source ? link_resolve(page.base, source) : NULL;
    if (!target)
        return;
    AUTO_FREE char *line = xformat("A frame shows <%s>", target);
    writer_gap(page.writer, GAP_LINE);
    writer_literal(page.writer, line, strlen(line));
}

static void render_checkbox(struct conversion page, const GumboNode *node)
{
    if (!text_equal(tree_attribute(node, "type"), "checkbox") || !(page.inside & ROLE_BIT(ROLE_ITEM)))
        return;
    writer_literal(page.writer, tree_attribute(node, "checked") ? "[x]" : "[ ]", 3);
    writer_gap(page.writer, GAP_SPACE);
}

static void render_heading(struct conversion page, const GumboNode *node)
{
    if (page.writer->joint || tree_has(node, LARGE_ROLES)) {
        render_apart(page, node, GAP_PARAGRAPH);
        return;
    }
    AUTO_FREE char *text = one_line(page, node, (struct writer){.joint = " "});
    AUTO_FREE char *line = xformat("%.*s %s", (int)(node->v.element.tag - GUMBO_TAG_H1 + 1), "######", text);
    writer_gap(page.writer, GAP_PARAGRAPH);
    if (text[0])
        writer_literal(page.writer, line, strlen(line));
    writer_gap(page.writer, GAP_PARAGRAPH);
}

static void render_list(struct conversion page, const GumboNode *node)
{
    struct list list = {tree_is(node, GUMBO_TAG_OL), .next = 1, .step = 1};
    if (tree_attribute(node, "reversed")) {
        list = (struct list){list.ordered, .step = -1};
        for (size_t i = 0; tree_child(node, i); i++)
            list.next += tree_is(tree_child(node, i), GUMBO_TAG_LI);
    }
    list.next = tree_number(node, "start", -NUMBER_MAX, NUMBER_MAX, list.next);
    enum gap gap = page.list ? GAP_LINE : GAP_PARAGRAPH;
    page.list = &list;
    render_apart(page, node, gap);
}

static void render_indented(struct conversion page, const GumboNode *node)
{
    enum role role = tree_role(node);
    char marker[32];
    snprintf(marker, sizeof marker, "%s ", role == ROLE_ITEM ? "-" : role == ROLE_QUOTATION ? ">" : ":");
    if (role == ROLE_ITEM && page.list && page.list->ordered) {
        long number = tree_number(node, "value", -NUMBER_MAX, NUMBER_MAX, page.list->next);
        page.list->next = number + page.list->step;
        snprintf(marker, sizeof marker, "%ld. ", number);
    }
    enum gap gap = role == ROLE_QUOTATION ? GAP_PARAGRAPH : GAP_LINE;
    writer_gap(page.writer, gap);
    size_t indented = writer_indent(page.writer, marker);
    render_children(page, node);
    writer_outdent(page.writer, indented);
    writer_gap(page.writer, gap);
}

/* Keeps the columns under a tall cell empty, so that each value stays under its heading. */
static size_t skip_spanned(struct html_table *table, size_t column)
{
    for (; column < SPAN_COLUMNS_MAX && table->spanned[column]; column++)
        buf_add_text(&table->rows, " |");
    return column;
}

static void add_row(struct conversion page, struct html_table *table, const GumboNode *row)
{
    size_t column = 0;
    bool all_headings = true;
    const GumboNode *cell;
    buf_add_char(&table->rows, '|');
    for (size_t i = 0; table->rows.length <= page.room && (cell = tree_child(row, i)); i++) {
        if (!tree_is(cell, GUMBO_TAG_TD) && !tree_is(cell, GUMBO_TAG_TH))
            continue;
        column = skip_spanned(table, column);
        AUTO_FREE char *text = one_line(page, cell, (struct writer){.joint = "<br>", .cell = true});
        all_headings &= tree_is(cell, GUMBO_TAG_TH) || !text[0];
        buf_format(&table->rows, "%s%s", text[0] ? " " : "", text);
        for (long width = tree_number(cell, "colspan", 1, SPAN_COLUMNS_MAX, 1); width--; column++) {
            buf_add_text(&table->rows, " |");
            if (column < SPAN_COLUMNS_MAX)
                table->spanned[column] = tree_number(cell, "rowspan", 1, NUMBER_MAX, 1);
        }
    }
    column = skip_spanned(table, column);
    for (size_t i = 0; i < SPAN_COLUMNS_MAX; i++)
        table->spanned[i] -= table->spanned[i] > 0;
    if (!table->first_row_length) {
        table->first_row_length = table->rows.length;
        table->first_row_columns = column;
        table->has_header = all_headings || tree_is(row->parent, GUMBO_TAG_THEAD);
    }
    table->columns = column > table->columns ? column : table->columns;
    buf_add_char(&table->rows, '\n');
}

static void write_line(struct writer *writer, const char *line, size_t length, const char *cell, size_t cells)
{
    writer_gap(writer, GAP_LINE);
    writer_literal(writer, line, length);
    while (cells--)
        buf_add_text(&writer->out, cell);
}

static void write_table(struct writer *writer, const struct html_table *table)
{
    const char *row = table->rows.data;
    writer_gap(writer, GAP_PARAGRAPH);
    if (table->has_header) {
        write_line(writer, row, table->first_row_length, " |", table->columns - table->first_row_columns);
        row += table->first_row_length + 1;
    } else {
        write_line(writer, "|", 1, " |", table->columns);
    }
    write_line(writer, "|", 1, " --- |", table->columns);
    for (size_t length; *row; row += length + 1)
        write_line(writer, row, length = strcspn(row, "\n"), "", 0);
    writer_gap(writer, GAP_PARAGRAPH);
}

/* A table that holds whole sections, or has one column, is a page's layout and not data. */
static void render_table(struct conversion page, const GumboNode *node)
{
    struct html_table table = {0};
    const GumboNode *caption = NULL;
    bool layout = page.writer->joint || text_equal(tree_attribute(node, "role"), "presentation") ||
                  tree_has(node, LARGE_ROLES | ROLE_BIT(ROLE_HEADING));
    for (const GumboNode *part = tree_child(node, 0); part && !layout;) {
        bool shown = tree_role(part) != ROLE_HIDDEN;
        if (shown && tree_is(part, GUMBO_TAG_TR))
            add_row(page, &table, part);
        else if (!caption && tree_is(part, GUMBO_TAG_CAPTION))
            caption = part;
        else if (part->parent == node)
            memset(table.spanned, 0, sizeof table.spanned);
        part = tree_next(part, node, shown && part->parent == node && part != caption);
    }
    if (table.columns < 2) {
        render_apart(page, node, GAP_PARAGRAPH);
    } else {
        if (caption)
            render(page, caption);
        write_table(page.writer, &table);
    }
    buf_free(&table.rows);
}

static void render(struct conversion page, const GumboNode *node)
{
    static void (*const renderers[ROLE_COUNT])(struct conversion, const GumboNode *) = {
        [ROLE_INLINE] = render_children,     [ROLE_TEXT] = render_text,
        [ROLE_WORD] = render_block,          [ROLE_STRONG] = render_marked,
        [ROLE_EMPHASIS] = render_marked,     [ROLE_DELETED] = render_marked,
        [ROLE_RAISED] = render_marked,       [ROLE_QUOTED] = render_marked,
        [ROLE_CODE] = render_code,           [ROLE_LINK] = render_link,
        [ROLE_IMAGE] = render_image,         [ROLE_CHECKBOX] = render_checkbox,
        [ROLE_BREAK] = render_break,         [ROLE_LINE] = render_block,
        [ROLE_PARAGRAPH] = render_block,     [ROLE_HEADING] = render_heading,
        [ROLE_LIST] = render_list,           [ROLE_ITEM] = render_indented,
        [ROLE_DEFINITION] = render_indented, [ROLE_QUOTATION] = render_indented,
        [ROLE_PREFORMATTED] = render_code,   [ROLE_TABLE] = render_table,
        [ROLE_RULE] = render_break,          [ROLE_LOWERED] = render_marked,
        [ROLE_FORMULA] = render_formula,     [ROLE_FRAME] = render_frame,
    };
    enum role role = tree_role(node);
    if (role == ROLE_HIDDEN)
        return;
    if (++page.depth <= MARKDOWN_DEPTH_MAX || !tree_child(node, 0)) {
        renderers[role](page, node);
        return;
    }
    AUTO_BUF struct buf text = {0};
    tree_add_text(node, &text);
    writer_text(page.writer, buf_text(&text));
}

struct heading {
    const GumboNode *title;
    const char *base, *refresh;
};

static struct heading read_head(const GumboNode *root)
{
    struct heading found = {0};
    for (const GumboNode *node = root; node; node = tree_next(node, root, !tree_is(node, GUMBO_TAG_SVG))) {
        const char *pragma = tree_attribute(node, "http-equiv"), *content = tree_attribute(node, "content");
        if (!found.title && tree_is(node, GUMBO_TAG_TITLE))
            found.title = node;
        if (!found.base && tree_is(node, GUMBO_TAG_BASE))
            found.base = tree_attribute(node, "href");
        if (pragma && content && strcasecmp(pragma, "refresh") == 0)
            found.refresh = strchr(content, '=');
    }
    return found;
}

bool markdown_render(const GumboNode *root, const char *url, size_t limit, struct buf *into)
{
    AUTO(writer_free) struct writer writer = {0};
    struct heading head = read_head(root);
    AUTO_FREE char *base = head.base ? link_resolve(url, head.base) : NULL;
    struct conversion page = {&writer, base ? base : url, .room = limit};
    if (head.refresh) {
        const char *start = head.refresh + strspn(head.refresh, "= '\"");
        AUTO_FREE char *reference = xstrndup(start, strcspn(start, "'\""));
        AUTO_FREE char *target = link_resolve(page.base, reference);
        if (target)
            buf_format(&writer.out, "This page forwards to <%s>", target);
        writer_gap(&writer, GAP_PARAGRAPH);
    }
    render(page, root);
    if (writer.out.length)
        buf_add_char(&writer.out, '\n');
    AUTO_FREE char *title =
        head.title ? one_line(page, head.title, (struct writer){.joint = " "}) : xstrdup("");
    AUTO_FREE char *first_line = xformat("# %s\n", title);
    if (title[0] && !text_after(buf_text(&writer.out), first_line))
        buf_format(into, "%s%s", first_line, writer.out.length ? "\n" : "");
    buf_add_text(into, buf_text(&writer.out));
    return into->length <= limit;
}
