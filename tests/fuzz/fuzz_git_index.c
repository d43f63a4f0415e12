#include "fuzz.h"
#include "git/index.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct buf bytes = {(char *)data, size, size};
    const struct strv wanted = {(char *[]){"d", NULL}, 1};
    for (size_t hash_size = 20; hash_size <= 32; hash_size += 12) {
        AUTO_GIT_INDEX struct git_index index = {0};
        AUTO_STRV struct strv gitlinks = {0};
        git_index_parse(&bytes, hash_size, &wanted, &index);
        git_index_list_gitlinks(&bytes, hash_size, &gitlinks);
    }
    return 0;
}
