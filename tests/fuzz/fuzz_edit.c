/* The input is OLD, NUL, NEW, NUL and then the file. */
#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "fuzz.h"
#include "tools/files/edit.h"
#include "tools/files/lines.h"
#include "tools/files/near_miss.h"

static void read_window(const char *file, size_t length)
{
    AUTO_BUF struct buf held = {0};
    AUTO_BUF struct buf text = {0};
    buf_add(&held, file, length);
    struct window window = {1 + length % 3, 1 + length % 2,  5, text_format_of(held.data, length),
                            .held = &held,  .complete = true};
    if (window_read(&window, &text) < 0 || !utf8_valid(text.data, text.length) ||
        strlen(buf_text(&text)) != text.length)
        abort();
}

static void edit_file(const char *old_text, const char *new_text, const char *file, size_t length)
{
    AUTO_BUF struct buf misses = {0};
    AUTO_EDIT struct edit edit = {old_text, new_text, length % 2, MIB};
    if (edit_apply(&edit, file, length) == EDIT_NO_MATCH)
        near_misses_add(&misses, edit.plain.data, edit.plain.length, old_text);

    /* Whatever the file holds, replacing a text by itself changes no byte. */
    AUTO_EDIT struct edit same = {old_text, old_text, true, MIB};
    if (edit_apply(&same, file, length) == EDIT_DONE &&
        (same.output.length != length || memcmp(same.output.data, file, length) != 0))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *old_text = (const char *)data, *end = old_text + size;
    const char *old_end = memchr(old_text, '\0', size);
    const char *new_end = old_end ? memchr(old_end + 1, '\0', (size_t)(end - old_end - 1)) : NULL;
    read_window(old_text, size);
    if (new_end && old_text[0] && utf8_valid(old_text, (size_t)(new_end - old_text)))
        edit_file(old_text, old_end + 1, new_end + 1, (size_t)(end - new_end - 1));
    return 0;
}
