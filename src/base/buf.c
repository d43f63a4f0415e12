#include "base/buf.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"

char *buf_reserve(struct buf *buf, size_t extra)
{
    if (extra > SIZE_MAX / 4 - buf->length)
        abort();
    size_t needed = buf->length + extra + 1;
    if (needed > buf->capacity || !buf->data) {
        buf->capacity = needed > buf->capacity * 2 ? needed + 63 : buf->capacity * 2;
        buf->data = xresize(buf->data, buf->capacity, 1);
        buf->data[buf->length] = '\0';
    }
    return buf->data + buf->length;
}

void buf_commit(struct buf *buf, size_t filled)
{
    buf->length += filled;
    buf->data[buf->length] = '\0';
}

void buf_add(struct buf *buf, const void *bytes, size_t length)
{
    char *room = buf_reserve(buf, length);
    if (length)
        memcpy(room, bytes, length);
    buf_commit(buf, length);
}

void buf_add_text(struct buf *buf, const char *text)
{
    buf_add(buf, text, strlen(text));
}

void buf_add_char(struct buf *buf, char byte)
{
    *buf_reserve(buf, 1) = byte;
    buf_commit(buf, 1);
}

void buf_format(struct buf *buf, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    if (length < 0)
        abort();
    va_start(arguments, format);
    vsnprintf(buf_reserve(buf, (size_t)length), (size_t)length + 1, format, arguments);
    va_end(arguments);
    buf_commit(buf, (size_t)length);
}

void buf_truncate(struct buf *buf, size_t length)
{
    if (length < buf->length) {
        buf->length = length;
        buf->data[length] = '\0';
    }
}

void buf_consume(struct buf *buf, size_t length)
{
    size_t rest = length < buf->length ? buf->length - length : 0;
    if (rest)
        memmove(buf->data, buf->data + length, rest);
    buf_truncate(buf, rest);
}

const char *buf_text(const struct buf *buf)
{
    return buf->data ? buf->data : "";
}

char *buf_take(struct buf *buf)
{
    char *text = buf->data ? buf->data : xstrdup("");
    *buf = (struct buf){0};
    return text;
}

void buf_free(struct buf *buf)
{
    free(buf->data);
    *buf = (struct buf){0};
}
