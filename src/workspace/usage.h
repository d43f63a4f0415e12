/* What the entries of a folder in the state directory take on disk. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/macros.h"

struct usage {
    char *name;
    uint64_t bytes;   /* of the whole tree, in allocated blocks */
    int64_t modified; /* of the entry itself, in nanoseconds since 1970 */
};

struct usages {
    struct usage *items; /* newest first */
    size_t count;
};

/* Follows no symlink and enters no mount. What is missing or cannot be read counts as nothing. */
uint64_t usage_of_tree(int dir, const char *path);
/* Lists a folder's entries. Their sizes are 0 unless `measure`. A missing folder has none. */
void usages_list(int dir, const char *path, bool measure, struct usages *usages);
void usages_free(struct usages *usages);
#define AUTO_USAGES AUTO(usages_free)
