/* The first byte chooses the size of the pieces. The output must not depend on it. */
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "fuzz.h"
#include "tools/terminal/capture.h"

#define LIMIT 64

static void capture_in_pieces(const char *bytes, size_t length, size_t piece, bool clean, struct buf *into)
{
    AUTO_CAPTURE struct capture capture = {.limit = LIMIT, .clean = clean};
    for (size_t at = 0; at < length; at += piece)
        capture_write(&capture, bytes + at, length - at < piece ? length - at : piece);
    if (capture_take(&capture, into) > length)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    for (int clean = 0; size && clean < 2; clean++) {
        AUTO_BUF struct buf whole = {0};
        AUTO_BUF struct buf pieces = {0};
        capture_in_pieces((const char *)data + 1, size - 1, size, clean, &whole);
        capture_in_pieces((const char *)data + 1, size - 1, data[0] + 1U, clean, &pieces);
        const char *text = buf_text(&whole);
        if (strcmp(text, buf_text(&pieces)) != 0 || strlen(text) != whole.length ||
            !utf8_valid(text, whole.length) || whole.length > 3 * LIMIT + 64 ||
            (clean && strpbrk(text, "\033\r\b\a")))
            abort();
    }
    return 0;
}
