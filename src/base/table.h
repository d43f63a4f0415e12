/* A hash table from strings to pointers. A zeroed one is empty. It owns neither keys nor values: a key is
 * usually part of its value. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct table_slot {
    const char *key;
    void *value;
    uint64_t hash;
};

struct table {
    struct table_slot *slots;
    size_t count, capacity;
    unsigned char secret[16]; /* commands choose the names, and must not be able to make them collide */
};

void *table_get(const struct table *table, const char *key);
/* Adds or replaces. The value is not NULL. */
void table_put(struct table *table, const char *key, void *value);
void table_remove(struct table *table, const char *key);
/* The next value in no particular order, or NULL. `*position` starts at 0. The table must not change
 * meanwhile. */
void *table_next(const struct table *table, size_t *position);
/* The values in the order of their keys, ending in NULL. The array is to be freed. */
void **table_sorted(const struct table *table);
void table_free(struct table *table);
/* The same, and frees each value. */
void table_free_values(struct table *table);
