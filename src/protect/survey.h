/* A look into a tree whose cost does not depend on the tree's size: breadth first, until a budget is spent.
 * It enters no ".git", and a dependency or build folder only if that has changed. */
#pragma once

#include <dirent.h>
#include <stdint.h>

#include "base/strv.h"

struct survey {
    size_t folders, entries; /* how many more may be listed */
    /* A folder whose ctime is this or later, in nanoseconds, is listed outside the budget. 0 for none. */
    int64_t changed_since;
    void (*visit)(void *context, const char *folder, const struct dirent *entry);
    void *context;
    struct strv listed;
};

/* Always lists `top` itself. The caller frees `listed`. */
void survey_run(struct survey *survey, const char *top);
