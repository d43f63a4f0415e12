/* Questions about gumbo's tree. Nothing here recurses. */
#pragma once

#include <gumbo.h>
#include <stdbool.h>

#include "base/buf.h"

/* What an element means for the Markdown. */
enum role {
    ROLE_INLINE,
    ROLE_HIDDEN,
    ROLE_TEXT,
    ROLE_WORD, /* inline, but apart from its neighbours */
    ROLE_STRONG,
    ROLE_EMPHASIS,
    ROLE_DELETED,
    ROLE_RAISED,
    ROLE_LOWERED,
    ROLE_QUOTED,
    ROLE_CODE,
    ROLE_LINK,
    ROLE_IMAGE,
    ROLE_FORMULA,
    ROLE_FRAME,
    ROLE_CHECKBOX,
    ROLE_BREAK,
    /* The rest are blocks. */
    ROLE_LINE,
    ROLE_PARAGRAPH,
    ROLE_HEADING,
    ROLE_LIST,
    ROLE_ITEM,
    ROLE_DEFINITION,
    ROLE_QUOTATION,
    ROLE_PREFORMATTED,
    ROLE_TABLE,
    ROLE_RULE,
    ROLE_COUNT,
};

#define ROLE_BIT(role) (1U << (role))
#define BLOCK_ROLES (ROLE_BIT(ROLE_COUNT) - ROLE_BIT(ROLE_LINE))

enum role tree_role(const GumboNode *node);
bool tree_is(const GumboNode *node, GumboTag tag);
/* NULL if the node is no element, or lacks the attribute. */
const char *tree_attribute(const GumboNode *node, const char *name);
/* The attribute as a number from `least` to `most`, or else `fallback`. */
long tree_number(const GumboNode *node, const char *name, long least, long most, long fallback);
/* NULL past the last child. */
const GumboNode *tree_child(const GumboNode *node, size_t index);
/* The node after this one in document order, within `top`; NULL at the end. */
const GumboNode *tree_next(const GumboNode *node, const GumboNode *top, bool descend);
/* Whether anything visible beneath `top` has one of the roles. */
bool tree_has(const GumboNode *top, unsigned roles);
/* Appends the visible text beneath `top`, with a newline for each break and block. */
void tree_add_text(const GumboNode *top, struct buf *into);
