/* A page's whole way to Markdown. The input's first line is also its Content-Type. */
#include "fuzz.h"

#include <string.h>

#include "base/alloc.h"
#include "base/text.h"
#include "helpers/web/charset.h"
#include "helpers/web/markdown.h"
#include "helpers/web/nesting.h"
#include "helpers/web/xhtml.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_BUF struct buf bytes = {0}, text = {0}, html = {0}, markdown = {0};
    AUTO_STRV struct strv notes = {0};
    buf_add(&bytes, data, size);
    AUTO_FREE char *type = xstrndup(bytes.data, strcspn(bytes.data, "\n"));
    charset_decode(&bytes, type, true, &text, &notes);
    if (!utf8_valid(text.data, text.length) || strlen(buf_text(&text)) != text.length)
        abort();
    xhtml_respell(&text, type);
    nesting_limit(buf_text(&text), &html);
    GumboOptions options = kGumboDefaultOptions;
    options.max_errors = 0;
    GumboOutput *output = gumbo_parse_with_options(&options, buf_text(&html), html.length);
    markdown_render(output->root, "https://h.test/a/b?c", MIB, &markdown);
    gumbo_destroy_output(&options, output);
    return 0;
}
