/* Files that a scan has found, and will copy once it is known that they fit. */
#pragma once

#include "history/version.h"

struct pending_file {
    struct version version; /* as the scan saw it */
    bool stored;            /* the store probably has its content already */
    bool dropped;           /* it is not to be copied after all */
    char *content;          /* if it was read ahead; `version` then has its hash */
    char path[];
};

/* A zeroed one is empty. */
struct pending {
    struct pending_file **items; /* in the order in which they were found, which keeps a folder's together */
    size_t count, capacity;
    struct table by_path;
};

/* Adds, or replaces what is known of the path. */
void pending_put(struct pending *pending, const char *path, const struct version *version, bool stored);
void pending_free(struct pending *pending);
