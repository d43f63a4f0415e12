/* gumbo reads only HTML, in which <script/> opens a script and CDATA is a comment. */
#pragma once

#include "base/buf.h"

/* If the page is XML, by its type or its first line, spells its empty elements and CDATA as HTML does. */
void xhtml_respell(struct buf *page, const char *content_type);
