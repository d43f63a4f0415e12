/* The first byte chooses the kind of search. */
#include <stdlib.h>

#include "base/text.h"
#include "fuzz.h"
#include "tools/files/ripgrep.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!size)
        return 0;
    AUTO_PAGE struct page page = {.files = data[0] & 1,
                                  .prefix = "src",
                                  .offset = data[0] >> 1 & 1,
                                  .limit = 3,
                                  .context = data[0] >> 2 & 3};
    page_write(&page, (const char *)data + 1, size - 1);
    page_write_diagnostics(&page, (const char *)data + 1, size - 1);
    if (page.shown > page.limit || !utf8_valid(page.text.data, page.text.length))
        abort();
    return 0;
}
