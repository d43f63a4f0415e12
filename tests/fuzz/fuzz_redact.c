/* The input is a script, and also a command whose words are separated by NULs. */
#include "fuzz.h"

#include <stdlib.h>
#include <string.h>

#include "audit/redact.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *text = (const char *)data;
    AUTO_BUF struct buf redacted = {0};
    redact_text(&redacted, text, size);
    bool same = redacted.length == size && memcmp(redacted.data, text, size) == 0;
    if (!same && !memmem(redacted.data, redacted.length, REDACTED, strlen(REDACTED)))
        abort();

    AUTO_JSON json_t *words = json_array();
    for (size_t at = 0, length; at < size; at += length + 1) {
        length = strnlen(text + at, size - at);
        json_array_append_new(words, json_bytes(text + at, length));
    }
    AUTO_JSON json_t *copy = redact_json(words, 256);
    AUTO_BUF struct buf line = {0};
    json_add_compact(&line, copy);
    if (line.length > 8 * 256)
        abort();
    return 0;
}
