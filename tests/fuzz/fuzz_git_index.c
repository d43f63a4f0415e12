#include "fuzz.h"
#include "git/index.h"
#include <string.h>

static void read_entries(void *hash_size, const struct git_entry *before, const struct git_entry *after)
{
    const struct git_entry *entry = after ? after : before;
    volatile size_t sum = strlen(entry->path) + entry->object[*(size_t *)hash_size - 1];
    (void)sum;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct buf bytes = {(char *)data, size, size};
    const struct buf first = {bytes.data, bytes.length / 2},
                     second = {bytes.data + first.length, first.length};
    for (size_t hash_size = 20; hash_size <= 32; hash_size += 12) {
        AUTO_GIT_INDEX struct git_index index = {0};
        AUTO_STRV struct strv gitlinks = {0};
        git_index_parse(&bytes, hash_size, &index);
        git_index_compare(&first, &second, hash_size, read_entries, &hash_size);
        git_index_list_gitlinks(&bytes, hash_size, &gitlinks);
    }
    return 0;
}
