/* Many small allocations that end together. A zeroed arena is empty. */
#pragma once

#include <stddef.h>

#include "base/macros.h"

struct arena {
    struct arena_block *blocks;
    char *next;
    size_t left;
};

/* Zeroed memory, aligned for pointers. */
void *arena_alloc(struct arena *arena, size_t size) __attribute__((returns_nonnull));
/* A copy of the bytes, with a NUL after them. */
char *arena_text(struct arena *arena, const char *bytes, size_t length) __attribute__((returns_nonnull));
void arena_free(struct arena *arena);
#define AUTO_ARENA AUTO(arena_free)
