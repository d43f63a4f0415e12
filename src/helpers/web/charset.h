/* Documents in any encoding, as UTF-8. */
#pragma once

#include "base/buf.h"
#include "base/strv.h"

/* Appends valid UTF-8 without NULs. The encoding comes from a byte order mark, the Content-Type header, or
 * the document's own meta tag (if `html`) or XML declaration, in that order. Every guess and repair adds a
 * note. */
void charset_decode(const struct buf *bytes, const char *content_type, bool html, struct buf *into,
                    struct strv *notes);
