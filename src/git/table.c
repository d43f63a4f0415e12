#include "git/table.h"

#include <string.h>

#include "base/alloc.h"
#include "base/buf.h"

void git_table_add(struct git_table *table, const char *name, char *value)
{
    table->rows =
        xresize(table->rows, (size_t)2 << (63 - __builtin_clzll(table->count | 1)), sizeof *table->rows);
    table->rows[table->count] = (struct git_row){xstrdup(name), value, table->count};
    table->count++;
}

static int by_name(const void *left, const void *right)
{
    return strcmp(((const struct git_row *)left)->name, ((const struct git_row *)right)->name);
}

static int by_name_and_order(const void *left, const void *right)
{
    int order = by_name(left, right);
    return order                                                                            ? order
           : ((const struct git_row *)left)->order < ((const struct git_row *)right)->order ? -1
                                                                                            : 1;
}

void git_table_sort(struct git_table *table, bool join)
{
    AUTO_BUF struct buf value = {0};
    size_t kept = 0;
    if (table->count)
        qsort(table->rows, table->count, sizeof *table->rows, by_name_and_order);
    for (size_t i = 0; i < table->count; i++) {
        struct git_row row = table->rows[i];
        bool last = i + 1 == table->count || by_name(&row, &table->rows[i + 1]) != 0;
        if (join) {
            buf_add_text(&value, row.value);
            free(row.value);
            row.value = last ? buf_take(&value) : NULL;
        }
        if (last) {
            table->rows[kept] = (struct git_row){row.name, row.value, kept};
            kept++;
        } else {
            free(row.name);
            free(row.value);
        }
    }
    table->count = kept;
}

struct git_row *git_table_find(const struct git_table *table, const char *name)
{
    const struct git_row key = {.name = (char *)name};
    return table->count ? bsearch(&key, table->rows, table->count, sizeof key, by_name) : NULL;
}

const char *git_table_get(const struct git_table *table, const char *name)
{
    const struct git_row *row = git_table_find(table, name);
    return row ? row->value : NULL;
}

bool git_values_equal(const char *left, const char *right)
{
    return left && right ? strcmp(left, right) == 0 : left == right;
}

void git_table_compare(const struct git_table *left, const struct git_table *right, struct strv *names)
{
    for (size_t l = 0, r = 0; l < left->count || r < right->count;) {
        int order = l == left->count ? 1 : r == right->count ? -1 : by_name(&left->rows[l], &right->rows[r]);
        if (order || !git_values_equal(left->rows[l].value, right->rows[r].value))
            strv_add(names, order > 0 ? right->rows[r].name : left->rows[l].name);
        l += order <= 0;
        r += order >= 0;
    }
}

void git_table_free(struct git_table *table)
{
    for (size_t i = 0; i < table->count; i++) {
        free(table->rows[i].name);
        free(table->rows[i].value);
    }
    free(table->rows);
    *table = (struct git_table){0};
}
