#include "base/strv.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/alloc.h"
#include "base/buf.h"

void strv_add_owned(struct strv *list, char *text)
{
    /* The capacity is implied: the array doubles whenever the count reaches a power of two. */
    if ((list->count & (list->count - 1)) == 0)
        list->items = xresize(list->items, list->count * 2 + 2, sizeof *list->items);
    list->items[list->count++] = text;
    list->items[list->count] = NULL;
}

void strv_add(struct strv *list, const char *text)
{
    strv_add_owned(list, xstrdup(text));
}

void strv_add_once(struct strv *list, const char *text)
{
    if (!strv_has(list, text))
        strv_add(list, text);
}

void strv_add_all(struct strv *list, const struct strv *more)
{
    STRV_FOREACH (text, more)
        strv_add(list, text);
}

void strv_format(struct strv *list, const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0)
        abort();
    strv_add_owned(list, text);
}

void strv_split(struct strv *list, const char *text, char separator)
{
    while (*text) {
        const char *end = strchrnul(text, separator);
        if (end > text)
            strv_add_owned(list, xstrndup(text, (size_t)(end - text)));
        text = *end ? end + 1 : end;
    }
}

void strv_remove(struct strv *list, const char *text)
{
    for (size_t i = 0; i < list->count; i++) {
        if (strcmp(list->items[i], text) != 0)
            continue;
        free(list->items[i]);
        memmove(list->items + i, list->items + i + 1, (list->count-- - i) * sizeof *list->items);
        return;
    }
}

bool strv_has(const struct strv *list, const char *text)
{
    STRV_FOREACH (item, list)
        if (strcmp(item, text) == 0)
            return true;
    return false;
}

static int compare(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

void strv_sort(struct strv *list)
{
    if (list->count)
        qsort(list->items, list->count, sizeof *list->items, compare);
}

char *strv_join(const struct strv *list, const char *separator)
{
    struct buf joined = {0};
    for (size_t i = 0; i < list->count; i++) {
        buf_add_text(&joined, i ? separator : "");
        buf_add_text(&joined, list->items[i]);
    }
    return buf_take(&joined);
}

void strv_free(struct strv *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
    *list = (struct strv){0};
}
