#include "history/pending.h"

#include <string.h>

#include "base/alloc.h"

void pending_put(struct pending *pending, const char *path, const struct version *version, bool stored)
{
    struct pending_file *file = table_get(&pending->by_path, path);
    if (!file) {
        size_t size = strlen(path) + 1;
        file = xalloc(sizeof *file + size);
        memcpy(file->path, path, size);
        table_put(&pending->by_path, file->path, file);
        if (pending->count == pending->capacity) {
            pending->capacity = pending->capacity * 2 + 8;
            pending->items = xresize(pending->items, pending->capacity, sizeof(void *));
        }
        pending->items[pending->count++] = file;
    }
    file->version = *version;
    file->stored = stored;
}

void pending_free(struct pending *pending)
{
    for (size_t i = 0; i < pending->count; i++) {
        free(pending->items[i]->content);
        free(pending->items[i]);
    }
    free(pending->items);
    table_free(&pending->by_path);
    *pending = (struct pending){0};
}
