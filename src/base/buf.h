/* A growing byte buffer. A zeroed one is empty; after any append, `data` ends in an uncounted NUL.
 * Whoever appends untrusted bytes checks `length` against a named limit. */
#pragma once

#include <stddef.h>

#include "base/macros.h"

struct buf {
    char *data;
    size_t length, capacity;
};

/* Room for `extra` more bytes, at the returned address. buf_commit counts those that were filled. */
char *buf_reserve(struct buf *buf, size_t extra);
void buf_commit(struct buf *buf, size_t filled);
void buf_add(struct buf *buf, const void *bytes, size_t length);
void buf_add_text(struct buf *buf, const char *text);
void buf_add_char(struct buf *buf, char byte);
void buf_format(struct buf *buf, const char *format, ...) PRINTF(2, 3);
/* Keeps at most the first `length` bytes. */
void buf_truncate(struct buf *buf, size_t length);
/* Removes the first `length` bytes. */
void buf_consume(struct buf *buf, size_t length);
/* The content as a string, never NULL. */
const char *buf_text(const struct buf *buf);
/* The content as a string to be freed. Leaves the buffer empty. */
char *buf_take(struct buf *buf);
void buf_free(struct buf *buf);
#define AUTO_BUF AUTO(buf_free)
