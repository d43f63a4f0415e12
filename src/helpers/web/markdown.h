/* A parsed page as Markdown, for a model to read. */
#pragma once

#include <gumbo.h>
#include <stdbool.h>

#include "base/buf.h"

/* Elements deeper than this keep only their text. */
#define MARKDOWN_DEPTH_MAX 400

/* Appends the page whose root element is `root`. Returns false if the result would pass `limit` bytes. */
bool markdown_render(const GumboNode *root, const char *url, size_t limit, struct buf *into);
