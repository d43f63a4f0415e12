#include <stdlib.h>

#include "fuzz.h"
#include "tools/files/image.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUF struct buf bytes = {0};
    buf_add(&bytes, data, size);
    struct image image = image_inspect(&bytes);
    if (image.is_whole && (!image_type(&bytes) || !image.width || !image.height))
        abort();
    return 0;
}
