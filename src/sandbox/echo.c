#include "sandbox/echo.h"

#include <string.h>

#define DELETE 0x7f
#define CONTROL_BIT 0x40

void echo_expect(struct echo *echo, const char *typed, size_t length, bool carets)
{
    if (length > (ECHO_MAX - echo->expected.length) / 2)
        return;
    for (size_t i = 0; i < length; i++) {
        unsigned char byte = (unsigned char)typed[i];
        if (carets && (byte < ' ' || byte == DELETE) && byte != '\t' && byte != '\n') {
            buf_add_char(&echo->expected, '^');
            byte ^= CONTROL_BIT;
        }
        buf_add_char(&echo->expected, (char)byte);
    }
}

size_t echo_drop(struct echo *echo, char *output, size_t length)
{
    struct buf *expected = &echo->expected;
    if (!expected->length)
        return length;
    memmove(output + echo->held, output, length);
    memcpy(output, expected->data, echo->held);
    length += echo->held;

    size_t same = 0, lines = 0;
    while (same < length && same < expected->length && output[same] == expected->data[same])
        if (output[same++] == '\n' || same == expected->length)
            lines = same;
    if (same < length) {
        buf_truncate(expected, 0);
        echo->held = 0;
        memmove(output, output + lines, length - lines);
        return length - lines;
    }
    buf_consume(expected, lines);
    echo->held = same - lines;
    return 0;
}
