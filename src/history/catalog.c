#include "history/catalog.h"

#include <sodium.h>
#include <string.h>

#include "base/alloc.h"
#include "history/codec.h"

#define FIRST_CAPACITY 64

uint64_t catalog_key(const unsigned char *hash)
{
    uint64_t key = 0;
    for (size_t i = 0; i < KEY_SIZE; i++)
        key = key << 8 | hash[i];
    return key;
}

uint64_t catalog_offset(uint64_t end, uint64_t size)
{
    return size < PACK_LARGE ? end : (end + PACK_BLOCK - 1) / PACK_BLOCK * PACK_BLOCK;
}

static uint32_t *chain_of(const struct catalog *catalog, uint64_t key)
{
    return &catalog->chains[((key * (catalog->secret | 1)) >> 32) & (catalog->capacity - 1)];
}

static void link_entry(struct catalog *catalog, size_t position)
{
    uint32_t *chain = chain_of(catalog, catalog->entries[position].key);
    catalog->entries[position].next = *chain;
    *chain = (uint32_t)position + 1;
}

static void grow(struct catalog *catalog)
{
    if (!catalog->capacity)
        randombytes_buf(&catalog->secret, sizeof catalog->secret);
    catalog->capacity = catalog->capacity ? catalog->capacity * 2 : FIRST_CAPACITY;
    catalog->entries = xresize(catalog->entries, catalog->capacity, sizeof *catalog->entries);
    free(catalog->chains);
    catalog->chains = xalloc(catalog->capacity * sizeof *catalog->chains);
    for (size_t i = 0; i < catalog->count; i++)
        link_entry(catalog, i);
}

void catalog_add(struct catalog *catalog, struct packed entry)
{
    if (catalog->count == catalog->capacity)
        grow(catalog);
    catalog->entries[catalog->count] = entry;
    link_entry(catalog, catalog->count++);
}

const struct packed *catalog_find(const struct catalog *catalog, uint64_t key, uint64_t size,
                                  const struct packed *previous)
{
    for (uint32_t next = previous ? previous->next : catalog->count ? *chain_of(catalog, key) : 0; next;) {
        const struct packed *entry = &catalog->entries[next - 1];
        if (entry->key == key && entry->size == size)
            return entry;
        next = entry->next;
    }
    return NULL;
}

void catalog_free(struct catalog *catalog)
{
    free(catalog->entries);
    free(catalog->chains);
    *catalog = (struct catalog){0};
}

void catalog_encode(struct buf *into, const struct packed *entry)
{
    unsigned char key[KEY_SIZE];
    for (size_t i = 0; i < KEY_SIZE; i++)
        key[i] = (unsigned char)(entry->key >> 8 * (KEY_SIZE - 1 - i));
    buf_add(into, key, sizeof key);
    encode_number(into, entry->size);
}

bool catalog_decode(struct catalog *catalog, uint32_t pack, const char *bytes, size_t length, uint64_t *end)
{
    struct decoder file = {bytes, length};
    for (*end = 0; file.left;) {
        const char *key = decode_bytes(&file, KEY_SIZE);
        uint64_t size = decode_number(&file), offset = catalog_offset(*end, size);
        if (!key || !size || size > PACK_OFFSET_MAX - offset)
            return false;
        catalog_add(catalog, (struct packed){catalog_key((const unsigned char *)key), offset, size, pack});
        *end = offset + size;
    }
    return true;
}
