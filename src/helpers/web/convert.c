/* stile-convert: a web page as Markdown, or any text as UTF-8. See protocol.h. */
#include <malloc.h>
#include <stdio.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/size.h"
#include "base/text.h"
#include "helpers/web/charset.h"
#include "helpers/web/markdown.h"
#include "helpers/web/nesting.h"
#include "helpers/web/protocol.h"
#include "helpers/web/xhtml.h"

/* Lower than the sandbox's memory limit, so that a page that is too large gets a clear message instead of a
 * kill. */
#define TREE_MAX (320 * MIB)

__attribute__((noreturn)) static void give_up(const char *what, uint64_t limit)
{
    fprintf(stderr, "%s needs more than %s\n", what, size_format(limit).text);
    _exit(1);
}

static void *allocate(void *used, size_t size)
{
    void *block = xresize(NULL, size ? size : 1, 1);
    if ((*(size_t *)used += malloc_usable_size(block)) > TREE_MAX)
        give_up("parsing the page", TREE_MAX);
    return block;
}

static void release(void *used, void *block)
{
    *(size_t *)used -= malloc_usable_size(block);
    free(block);
}

static void convert_page(struct buf *text, const char *type, const char *url, struct strv *notes)
{
    AUTO_BUF struct buf html = {0};
    xhtml_respell(text, type);
    if (nesting_limit(buf_text(text), &html))
        strv_format(notes, "Elements nested more than %d deep lost their formatting; their text is kept.",
                    NESTING_MAX);
    buf_free(text);
    size_t used = 0;
    GumboOptions options = kGumboDefaultOptions;
    options.allocator = allocate;
    options.deallocator = release;
    options.userdata = &used;
    options.max_errors = 0; /* each one would hold a copy of the stack of open elements */
    GumboOutput *output = gumbo_parse_with_options(&options, buf_text(&html), html.length);
    if (!markdown_render(output->root, url, WEB_TEXT_MAX, text))
        give_up("the page's text", WEB_TEXT_MAX);
    gumbo_destroy_output(&options, output);
}

int main(int argc, char **argv)
{
    AUTO_BUF struct buf bytes = {0}, text = {0};
    AUTO_STRV struct strv notes = {0};
    const char *type = getenv("CONTENT_TYPE"), *url = getenv("DOCUMENT_URL");
    if (argc != 2 || !type || !url || fd_read_all(STDIN_FILENO, WEB_BODY_MAX, &bytes) < 0) {
        fputs("usage: CONTENT_TYPE=... DOCUMENT_URL=... stile-convert html|text <DOCUMENT\n", stderr);
        return 2;
    }
    bool html = text_equal(argv[1], "html");
    charset_decode(&bytes, type, html, &text, &notes);
    buf_free(&bytes);
    if (html)
        convert_page(&text, type, url, &notes);
    STRV_FOREACH (note, &notes)
        fprintf(stderr, "%s\n", note);
    return fd_write_all(STDOUT_FILENO, text.data, text.length) < 0;
}
