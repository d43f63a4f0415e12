#include "base/alloc.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void *present(void *memory)
{
    if (!memory)
        abort();
    return memory;
}

void *xalloc(size_t size)
{
    return present(calloc(1, size ? size : 1));
}

void *xresize(void *items, size_t count, size_t item_size)
{
    return present(reallocarray(items, count ? count : 1, item_size));
}

char *xstrdup(const char *text)
{
    return present(strdup(text));
}

char *xstrndup(const char *text, size_t length)
{
    return present(strndup(text, length));
}

char *xformat(const char *format, ...)
{
    char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return present(length < 0 ? NULL : text);
}
