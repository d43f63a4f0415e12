/* Strings by name, for comparing two states of a repository. A zeroed table is empty. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/strv.h"

struct git_row {
    char *name, *value;
    size_t order;
};

struct git_table {
    struct git_row *rows;
    size_t count;
};

/* Copies the name, and takes the value. */
void git_table_add(struct git_table *table, const char *name, char *value);
/* Needed before any look-up. Of the values under one name it keeps the last, or with `join` all in a row. */
void git_table_sort(struct git_table *table, bool join);
struct git_row *git_table_find(const struct git_table *table, const char *name);
/* NULL if there is none. */
const char *git_table_get(const struct git_table *table, const char *name);
/* Adds the names whose values differ, or that only one of the tables has, in order. */
void git_table_compare(const struct git_table *left, const struct git_table *right, struct strv *names);
void git_table_free(struct git_table *table);
#define AUTO_GIT_TABLE AUTO(git_table_free)

/* Whether two values are equal, or both NULL. */
bool git_values_equal(const char *left, const char *right);
