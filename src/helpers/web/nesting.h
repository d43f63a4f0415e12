/* An HTML parser's time grows with the square of the nesting, so browsers cap it. gumbo does not. */
#pragma once

#include <stdbool.h>

#include "base/buf.h"

#define NESTING_MAX 256

/* Appends the HTML without the tags that open an element inside NESTING_MAX others of its name. Their text
 * stays. Returns whether any was dropped. It only counts tags, so a crafted page can still nest deeper. */
bool nesting_limit(const char *html, struct buf *into);
/* Just past the ">" of the tag that `at` is in, or the end of the text. */
const char *nesting_tag_end(const char *at);
