#include "helpers/web/tree.h"

#include <stdlib.h>
#include <string.h>

static const enum role roles_by_tag[GUMBO_TAG_LAST + 1] = {
    [GUMBO_TAG_HEAD] = ROLE_HIDDEN,
    [GUMBO_TAG_TITLE] = ROLE_HIDDEN,
    [GUMBO_TAG_SCRIPT] = ROLE_HIDDEN,
    [GUMBO_TAG_STYLE] = ROLE_HIDDEN,
    [GUMBO_TAG_TEMPLATE] = ROLE_HIDDEN,
    [GUMBO_TAG_SVG] = ROLE_HIDDEN,
    [GUMBO_TAG_IFRAME] = ROLE_HIDDEN,
    [GUMBO_TAG_NOEMBED] = ROLE_HIDDEN,
    [GUMBO_TAG_NOFRAMES] = ROLE_HIDDEN,
    [GUMBO_TAG_DATALIST] = ROLE_HIDDEN,
    [GUMBO_TAG_ANNOTATION_XML] = ROLE_HIDDEN,
    [GUMBO_TAG_BUTTON] = ROLE_WORD,
    [GUMBO_TAG_OPTION] = ROLE_WORD,
    [GUMBO_TAG_LABEL] = ROLE_WORD,
    [GUMBO_TAG_TEXTAREA] = ROLE_WORD,
    [GUMBO_TAG_MI] = ROLE_WORD,
    [GUMBO_TAG_MN] = ROLE_WORD,
    [GUMBO_TAG_B] = ROLE_STRONG,
    [GUMBO_TAG_STRONG] = ROLE_STRONG,
    [GUMBO_TAG_I] = ROLE_EMPHASIS,
    [GUMBO_TAG_EM] = ROLE_EMPHASIS,
    [GUMBO_TAG_DEL] = ROLE_DELETED,
    [GUMBO_TAG_S] = ROLE_DELETED,
    [GUMBO_TAG_STRIKE] = ROLE_DELETED,
    [GUMBO_TAG_SUP] = ROLE_RAISED,
    [GUMBO_TAG_SUB] = ROLE_LOWERED,
    [GUMBO_TAG_Q] = ROLE_QUOTED,
    [GUMBO_TAG_CODE] = ROLE_CODE,
    [GUMBO_TAG_TT] = ROLE_CODE,
    [GUMBO_TAG_KBD] = ROLE_CODE,
    [GUMBO_TAG_SAMP] = ROLE_CODE,
    [GUMBO_TAG_A] = ROLE_LINK,
    [GUMBO_TAG_IMG] = ROLE_IMAGE,
    [GUMBO_TAG_MATH] = ROLE_FORMULA,
    [GUMBO_TAG_FRAME] = ROLE_FRAME,
    [GUMBO_TAG_INPUT] = ROLE_CHECKBOX,
    [GUMBO_TAG_BR] = ROLE_BREAK,
    [GUMBO_TAG_DIV] = ROLE_LINE,
    [GUMBO_TAG_DT] = ROLE_LINE,
    [GUMBO_TAG_TR] = ROLE_LINE,
    [GUMBO_TAG_TD] = ROLE_LINE,
    [GUMBO_TAG_TH] = ROLE_LINE,
    [GUMBO_TAG_LEGEND] = ROLE_LINE,
    [GUMBO_TAG_SUMMARY] = ROLE_LINE,
    [GUMBO_TAG_CENTER] = ROLE_LINE,
    [GUMBO_TAG_P] = ROLE_PARAGRAPH,
    [GUMBO_TAG_ADDRESS] = ROLE_PARAGRAPH,
    [GUMBO_TAG_ARTICLE] = ROLE_PARAGRAPH,
    [GUMBO_TAG_ASIDE] = ROLE_PARAGRAPH,
    [GUMBO_TAG_CAPTION] = ROLE_PARAGRAPH,
    [GUMBO_TAG_DETAILS] = ROLE_PARAGRAPH,
    [GUMBO_TAG_DL] = ROLE_PARAGRAPH,
    [GUMBO_TAG_FIELDSET] = ROLE_PARAGRAPH,
    [GUMBO_TAG_FIGCAPTION] = ROLE_PARAGRAPH,
    [GUMBO_TAG_FIGURE] = ROLE_PARAGRAPH,
    [GUMBO_TAG_FOOTER] = ROLE_PARAGRAPH,
    [GUMBO_TAG_FORM] = ROLE_PARAGRAPH,
    [GUMBO_TAG_HEADER] = ROLE_PARAGRAPH,
    [GUMBO_TAG_MAIN] = ROLE_PARAGRAPH,
    [GUMBO_TAG_NAV] = ROLE_PARAGRAPH,
    [GUMBO_TAG_SECTION] = ROLE_PARAGRAPH,
    [GUMBO_TAG_H1] = ROLE_HEADING,
    [GUMBO_TAG_H2] = ROLE_HEADING,
    [GUMBO_TAG_H3] = ROLE_HEADING,
    [GUMBO_TAG_H4] = ROLE_HEADING,
    [GUMBO_TAG_H5] = ROLE_HEADING,
    [GUMBO_TAG_H6] = ROLE_HEADING,
    [GUMBO_TAG_UL] = ROLE_LIST,
    [GUMBO_TAG_OL] = ROLE_LIST,
    [GUMBO_TAG_MENU] = ROLE_LIST,
    [GUMBO_TAG_DIR] = ROLE_LIST,
    [GUMBO_TAG_LI] = ROLE_ITEM,
    [GUMBO_TAG_DD] = ROLE_DEFINITION,
    [GUMBO_TAG_BLOCKQUOTE] = ROLE_QUOTATION,
    [GUMBO_TAG_PRE] = ROLE_PREFORMATTED,
    [GUMBO_TAG_LISTING] = ROLE_PREFORMATTED,
    [GUMBO_TAG_XMP] = ROLE_PREFORMATTED,
    [GUMBO_TAG_PLAINTEXT] = ROLE_PREFORMATTED,
    [GUMBO_TAG_TABLE] = ROLE_TABLE,
    [GUMBO_TAG_HR] = ROLE_RULE,
};

static bool is_element(const GumboNode *node)
{
    return node && node->type == GUMBO_NODE_ELEMENT;
}

enum role tree_role(const GumboNode *node)
{
    if (!is_element(node))
        return node->type == GUMBO_NODE_TEXT || node->type == GUMBO_NODE_WHITESPACE ||
                       node->type == GUMBO_NODE_CDATA
                   ? ROLE_TEXT
                   : ROLE_HIDDEN;
    /* "until-found" marks a folded section, which a reader can open. */
    const char *hidden = tree_attribute(node, "hidden");
    return hidden && strcasecmp(hidden, "until-found") != 0 ? ROLE_HIDDEN : roles_by_tag[node->v.element.tag];
}

bool tree_is(const GumboNode *node, GumboTag tag)
{
    return is_element(node) && node->v.element.tag == tag;
}

const char *tree_attribute(const GumboNode *node, const char *name)
{
    const GumboAttribute *found =
        is_element(node) ? gumbo_get_attribute(&node->v.element.attributes, name) : NULL;
    return found ? found->value : NULL;
}

long tree_number(const GumboNode *node, const char *name, long least, long most, long fallback)
{
    const char *text = tree_attribute(node, name);
    char *end = NULL;
    long number = text ? strtol(text, &end, 10) : 0;
    return end == text || number < least || number > most ? fallback : number;
}

const GumboNode *tree_child(const GumboNode *node, size_t index)
{
    return is_element(node) && index < node->v.element.children.length ? node->v.element.children.data[index]
                                                                       : NULL;
}

const GumboNode *tree_next(const GumboNode *node, const GumboNode *top, bool descend)
{
    const GumboNode *next = descend ? tree_child(node, 0) : NULL;
    for (; !next && node && node != top; node = node->parent)
        next = tree_child(node->parent, node->index_within_parent + 1);
    return next;
}

bool tree_has(const GumboNode *top, unsigned roles)
{
    enum role role = ROLE_INLINE;
    for (const GumboNode *node = top; (node = tree_next(node, top, role != ROLE_HIDDEN));) {
        role = tree_role(node);
        if (roles & ROLE_BIT(role))
            return true;
    }
    return false;
}

void tree_add_text(const GumboNode *top, struct buf *into)
{
    enum role role = ROLE_INLINE;
    for (const GumboNode *node = top; (node = tree_next(node, top, role != ROLE_HIDDEN));) {
        role = tree_role(node);
        if (role == ROLE_TEXT)
            buf_add_text(into, node->v.text.text);
        else if (role == ROLE_BREAK ||
                 (role >= ROLE_LINE && into->length && into->data[into->length - 1] != '\n'))
            buf_add_char(into, '\n');
    }
}
