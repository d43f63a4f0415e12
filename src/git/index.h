/* git's index, versions 2 to 4. Pure. An index that git could read in any other way than this is refused. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buf.h"
#include "git/table.h"

#define GIT_INDEX_GITLINK_LIMIT 4096

struct git_index {
    uint8_t digest[32]; /* of what is staged; refreshing the cached file times leaves it alone */
    struct git_table gitlinks;
    /* Of the entries that were asked for: the object name, and the file's cached time in seconds. */
    struct git_table objects, times;
    bool unsafe_path; /* one leaves the work tree, or enters a ".git" */
};

/* `hash_size` is 20 or 32. `wanted` lists relative paths of files and folders. False if it is malformed, or
 * has a path longer than PATH_MAX or too many gitlinks. An empty text is an empty index. */
bool git_index_parse(const struct buf *bytes, size_t hash_size, const struct strv *wanted,
                     struct git_index *index);
/* Adds the paths of the gitlinks, as far as the index can be read. False if there are too many. */
bool git_index_list_gitlinks(const struct buf *bytes, size_t hash_size, struct strv *paths);
void git_index_free(struct git_index *index);
#define AUTO_GIT_INDEX AUTO(git_index_free)
