/* A list of owned strings. A zeroed one is empty; after any append, `items` ends in an uncounted NULL. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/macros.h"

struct strv {
    char **items;
    size_t count;
};

void strv_add(struct strv *list, const char *text);
void strv_add_owned(struct strv *list, char *text);
/* Adds the text unless the list has it. */
void strv_add_once(struct strv *list, const char *text);
void strv_add_all(struct strv *list, const struct strv *more);
void strv_format(struct strv *list, const char *format, ...) PRINTF(2, 3);
/* Adds the non-empty parts of `text` between separators. */
void strv_split(struct strv *list, const char *text, char separator);
/* The first item that is this text, if any. */
void strv_remove(struct strv *list, const char *text);
bool strv_has(const struct strv *list, const char *text);
void strv_sort(struct strv *list);
/* To be freed. */
char *strv_join(const struct strv *list, const char *separator);
void strv_free(struct strv *list);
#define AUTO_STRV AUTO(strv_free)

/* Declares `const char *name` for each item. The list may grow meanwhile. */
// NOLINTBEGIN(bugprone-macro-parentheses): `name` is a declarator
#define STRV_FOREACH(name, list)                                                                     \
    for (const char *name, *name##_index = NULL;                                                     \
         (size_t)name##_index < (list)->count && (name = (list)->items[(size_t)name##_index], true); \
         name##_index = (const char *)((size_t)name##_index + 1))
// NOLINTEND(bugprone-macro-parentheses)
