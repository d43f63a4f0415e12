#include "helpers/web/nesting.h"

#include <ctype.h>
#include <gumbo.h>
#include <string.h>

#include "base/text.h"

/* These have no content, or end at their next sibling, so a missing end tag does not mean nesting. */
static const bool flat[GUMBO_TAG_LAST + 1] = {
    [GUMBO_TAG_A] = true,      [GUMBO_TAG_AREA] = true,  [GUMBO_TAG_BASE] = true,
    [GUMBO_TAG_BR] = true,     [GUMBO_TAG_COL] = true,   [GUMBO_TAG_COLGROUP] = true,
    [GUMBO_TAG_DD] = true,     [GUMBO_TAG_DT] = true,    [GUMBO_TAG_EMBED] = true,
    [GUMBO_TAG_HR] = true,     [GUMBO_TAG_IMG] = true,   [GUMBO_TAG_INPUT] = true,
    [GUMBO_TAG_LI] = true,     [GUMBO_TAG_LINK] = true,  [GUMBO_TAG_META] = true,
    [GUMBO_TAG_OPTION] = true, [GUMBO_TAG_P] = true,     [GUMBO_TAG_PARAM] = true,
    [GUMBO_TAG_SOURCE] = true, [GUMBO_TAG_TBODY] = true, [GUMBO_TAG_TD] = true,
    [GUMBO_TAG_TH] = true,     [GUMBO_TAG_THEAD] = true, [GUMBO_TAG_TR] = true,
    [GUMBO_TAG_TRACK] = true,  [GUMBO_TAG_WBR] = true,
};

/* What ends the text in which "<" opens no tag. */
static const char *const raw_ends[GUMBO_TAG_LAST + 1] = {
    [GUMBO_TAG_SCRIPT] = "</script", [GUMBO_TAG_STYLE] = "</style", [GUMBO_TAG_TEXTAREA] = "</textarea",
    [GUMBO_TAG_XMP] = "</xmp",       [GUMBO_TAG_TITLE] = "</title",
};

static const char *find(const char *text, const char *wanted)
{
    while (*(text = strchrnul(text, wanted[0])) && strncasecmp(text, wanted, strlen(wanted)) != 0)
        text++;
    return text;
}

const char *nesting_tag_end(const char *at)
{
    for (char last = 0; *at && *at != '>'; at += *at != '\0') {
        if (last == '=' && (*at == '"' || *at == '\''))
            at = strchrnul(at + 1, *at);
        if (!isspace((unsigned char)*at))
            last = *at;
    }
    return at + (*at != '\0');
}

bool nesting_limit(const char *html, struct buf *into)
{
    size_t open[GUMBO_TAG_LAST + 1] = {0};
    const char *copied = html;
    for (const char *at = html; *(at = strchrnul(at, '<'));) {
        bool closes = at[1] == '/';
        const char *start = at, *name = at + 1 + closes;
        if (!isalpha((unsigned char)*name)) {
            at = text_after(at, "<!--") ? find(at, "-->") : at + 1;
            continue;
        }
        size_t length = 0;
        while (isalnum((unsigned char)name[length]) || name[length] == '-')
            length++;
        GumboTag tag = gumbo_tagn_enum(name, (unsigned)length);
        at = nesting_tag_end(name);
        if (raw_ends[tag] && !closes)
            at = find(at, raw_ends[tag]);
        if (flat[tag] || raw_ends[tag] || (closes && !open[tag]) ||
            (tag == GUMBO_TAG_UNKNOWN && at[-2] == '/'))
            continue;
        if ((closes ? open[tag]-- : ++open[tag]) > NESTING_MAX) {
            buf_add(into, copied, (size_t)(start - copied));
            buf_add_char(into, ' ');
            copied = at;
        }
    }
    buf_add_text(into, copied);
    return copied != html;
}
