/* What the framing of a PNG, JPEG, GIF or WebP file says. No pixel is decoded, nothing is allocated, and each
 * format is read in one pass without nesting. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buf.h"

struct image {
    uint32_t width, height;
    bool is_whole; /* it has a size and reaches its end mark, unlike one that is still being written */
};

/* The media type, if a file that starts so is an image that a model can see; or NULL. */
const char *image_type(const struct buf *start);
/* All zeros if it has no such type. */
struct image image_inspect(const struct buf *bytes);
