#include <stdlib.h>

#include "base/text.h"
#include "fuzz.h"
#include "tools/files/render.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUF struct buf bytes = {0}, text = {0};
    buf_add(&bytes, data, size);
    if (render_notebook(&bytes, &text) && !utf8_valid(text.data, text.length))
        abort();
    return 0;
}
