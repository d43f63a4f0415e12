#include "base/table.h"

#include <sodium.h>
#include <string.h>

#include "base/alloc.h"

static uint64_t hash_key(const struct table *table, const char *key)
{
    uint64_t hash;
    crypto_shorthash((unsigned char *)&hash, (const unsigned char *)key, strlen(key), table->secret);
    return hash;
}

/* The key's slot, or the empty one where it belongs. */
static struct table_slot *probe(const struct table *table, const char *key, uint64_t hash)
{
    for (size_t i = hash;; i++) {
        struct table_slot *slot = &table->slots[i & (table->capacity - 1)];
        if (!slot->key || (slot->hash == hash && strcmp(slot->key, key) == 0))
            return slot;
    }
}

static void grow(struct table *table)
{
    struct table old = *table;
    if (!old.capacity)
        randombytes_buf(table->secret, sizeof table->secret);
    table->capacity = old.capacity ? old.capacity * 2 : 8;
    table->slots = xalloc(table->capacity * sizeof *table->slots);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.slots[i].key)
            *probe(table, old.slots[i].key, old.slots[i].hash) = old.slots[i];
    free(old.slots);
}

void *table_get(const struct table *table, const char *key)
{
    return table->count ? probe(table, key, hash_key(table, key))->value : NULL;
}

void table_put(struct table *table, const char *key, void *value)
{
    if (table->count * 4 >= table->capacity * 3)
        grow(table);
    uint64_t hash = hash_key(table, key);
    struct table_slot *slot = probe(table, key, hash);
    table->count += !slot->key;
    *slot = (struct table_slot){key, value, hash};
}

void table_remove(struct table *table, const char *key)
{
    struct table_slot *slot = table->count ? probe(table, key, hash_key(table, key)) : NULL;
    if (!slot || !slot->key)
        return;
    /* Later entries move back into the hole, unless that would put them before their own place. */
    size_t mask = table->capacity - 1, hole = (size_t)(slot - table->slots);
    for (size_t i = (hole + 1) & mask; table->slots[i].key; i = (i + 1) & mask) {
        if (((i - table->slots[i].hash) & mask) >= ((i - hole) & mask)) {
            table->slots[hole] = table->slots[i];
            hole = i;
        }
    }
    table->slots[hole] = (struct table_slot){0};
    table->count--;
}

void *table_next(const struct table *table, size_t *position)
{
    while (*position < table->capacity) {
        const struct table_slot *slot = &table->slots[(*position)++];
        if (slot->key)
            return slot->value;
    }
    return NULL;
}

static int compare_slots(const void *left, const void *right)
{
    return strcmp(((const struct table_slot *)left)->key, ((const struct table_slot *)right)->key);
}

void **table_sorted(const struct table *table)
{
    AUTO_FREE struct table_slot *slots = xalloc((table->count + 1) * sizeof *slots);
    size_t count = 0;
    for (size_t i = 0; i < table->capacity; i++)
        if (table->slots[i].key)
            slots[count++] = table->slots[i];
    qsort(slots, count, sizeof *slots, compare_slots);
    void **values = xalloc((count + 1) * sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = slots[i].value;
    return values;
}

void table_free(struct table *table)
{
    free(table->slots);
    *table = (struct table){0};
}

void table_free_values(struct table *table)
{
    for (size_t i = 0; i < table->capacity; i++)
        free(table->slots[i].value);
    table_free(table);
}
