/* git's index, versions 2 to 4. Pure. An index that git could read in any other way than this is refused. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buf.h"
#include "git/table.h"

#define GIT_INDEX_GITLINK_LIMIT 4096

struct git_index {
    struct git_table gitlinks;
    bool unsafe_path;      /* one leaves the work tree, or enters a ".git" */
    bool split;            /* most entries are in another file */
    bool assumed, skipped; /* some entry is so marked */
};

struct git_entry {
    const char *path;
    const uint8_t *object;
    uint32_t mode, modified; /* the second is the file's cached time, in seconds */
    unsigned stage;
    bool assumed, skipped, intended; /* assume-unchanged, skip-worktree and intent-to-add */
};

/* `hash_size` is 20 or 32. False if it is malformed, or has a path longer than PATH_MAX or too many gitlinks.
 * An empty text is an empty index. */
bool git_index_parse(const struct buf *bytes, size_t hash_size, struct git_index *index);
/* Reports, in order, each entry that differs in more than its cached file status. It is NULL on the side that
 * lacks it. False if an index is malformed, or the two are not split alike, so that nothing is known. */
typedef void git_entry_visitor(void *context, const struct git_entry *before, const struct git_entry *after);
bool git_index_compare(const struct buf *before, const struct buf *after, size_t hash_size,
                       git_entry_visitor *visit, void *context);
/* Adds the paths of the gitlinks, as far as the index can be read. False if there are too many. */
bool git_index_list_gitlinks(const struct buf *bytes, size_t hash_size, struct strv *paths);
/* For an entry with that mark, while it is visited. The index's checksum is wrong afterwards. */
void git_index_clear_skipped(struct buf *bytes, const struct git_entry *entry, size_t hash_size);
void git_index_free(struct git_index *index);
#define AUTO_GIT_INDEX AUTO(git_index_free)
