/* The input is two texts, parted by a NUL. Their diff must be empty only if they are equal, and safe to show.
 */
#include "fuzz.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "history/diff.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *bytes = (const char *)data, *middle = size ? memchr(bytes, '\0', size) : NULL;
    if (!middle)
        return -1;
    struct diff_text before = {bytes, (size_t)(middle - bytes)},
                     after = {middle + 1, size - before.length - 1};
    AUTO_BUF struct buf diff = {0};
    diff_add(&diff, before, after);
    bool same = before.length == after.length && memcmp(before.bytes, after.bytes, before.length) == 0;
    if (same != (diff.length == 0) || !utf8_valid(buf_text(&diff), diff.length))
        abort();
    for (size_t i = 0; i < diff.length; i++)
        if ((unsigned char)diff.data[i] < ' ' && diff.data[i] != '\n' && diff.data[i] != '\t')
            abort();
    return 0;
}
