/* Allocation that cannot fail. Every size that a caller controls has a limit, so exhaustion means that the
 * host is out of memory: the process aborts, which kills its sandboxes. Not for libstile, which may not exit.
 */
#pragma once

#include <stddef.h>
#include <stdlib.h>

#include "base/macros.h"

/* Zeroed memory. */
void *xalloc(size_t size) __attribute__((returns_nonnull));
/* Resizes an array. New items are not zeroed. */
void *xresize(void *items, size_t count, size_t item_size) __attribute__((returns_nonnull));
char *xstrdup(const char *text) __attribute__((returns_nonnull));
char *xstrndup(const char *text, size_t length) __attribute__((returns_nonnull));
char *xformat(const char *format, ...) PRINTF(1, 2) __attribute__((returns_nonnull));

static inline void free_indirect(void *pointer)
{
    free(*(void **)pointer);
}
#define AUTO_FREE AUTO(free_indirect)

/* Hands over ownership: gives the pointer and leaves NULL in its place. */
#define TAKE(pointer)                         \
    __extension__({                           \
        __typeof__(pointer) kept = (pointer); \
        (pointer) = NULL;                     \
        kept;                                 \
    })
