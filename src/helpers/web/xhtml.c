#include "helpers/web/xhtml.h"

#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "helpers/web/nesting.h"

/* Each of these returns where the part that it added ends. */
static const char *add_literal(const char *at, struct buf *html)
{
    for (; *at && !text_after(at, "]]>"); at++)
        if (*at == '<' || *at == '&')
            buf_format(html, "&#%d;", *at);
        else
            buf_add_char(html, *at);
    return *at ? at + strlen("]]>") : at;
}

static const char *add_tag(const char *start, struct buf *html)
{
    const char *name = start + 1, *end = nesting_tag_end(name);
    size_t length = strcspn(name, " \t\r\n/>");
    /* HTML reads </br> as a second break. */
    if (text_after(end - 2, "/>") && !(length == 2 && text_after(name, "br")))
        buf_format(html, "%.*s></%.*s>", (int)(end - 2 - start), start, (int)length, name);
    else
        buf_add(html, start, (size_t)(end - start));
    return end;
}

static const char *add_other(const char *start, struct buf *html)
{
    const char *end = text_after(start, "<!--") ? strstr(start, "-->") : strchr(start + 1, '<');
    size_t length = end ? (size_t)(end - start) : strlen(start);
    buf_add(html, start, length);
    return start + length;
}

void xhtml_respell(struct buf *page, const char *content_type)
{
    const char *at = buf_text(page);
    struct buf html = {0};
    if (!strcasestr(content_type, "xhtml") && !text_after(at, "<?xml"))
        return;
    while (*at) {
        const char *literal = text_after(at, "<![CDATA[");
        bool is_tag = at[0] == '<' && isalpha((unsigned char)at[1]);
        at = literal ? add_literal(literal, &html) : is_tag ? add_tag(at, &html) : add_other(at, &html);
    }
    buf_free(page);
    *page = html;
}
