#include "shell/arena.h"

#include <string.h>

#include "base/alloc.h"

#define BLOCK_SIZE (4 * KIB)

struct arena_block {
    struct arena_block *previous;
    char bytes[];
};

void *arena_alloc(struct arena *arena, size_t size)
{
    size = (size / sizeof(void *) + 1) * sizeof(void *);
    if (size > arena->left) {
        size_t room = size > BLOCK_SIZE ? size : BLOCK_SIZE;
        struct arena_block *block = xalloc(sizeof *block + room);
        block->previous = arena->blocks;
        *arena = (struct arena){block, block->bytes, room};
    }
    void *memory = arena->next;
    arena->next += size;
    arena->left -= size;
    return memory;
}

char *arena_text(struct arena *arena, const char *bytes, size_t length)
{
    return memcpy(arena_alloc(arena, length + 1), bytes, length);
}

void arena_free(struct arena *arena)
{
    while (arena->blocks) {
        struct arena_block *block = arena->blocks;
        arena->blocks = block->previous;
        free(block);
    }
    *arena = (struct arena){0};
}
