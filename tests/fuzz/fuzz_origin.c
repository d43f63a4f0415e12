/* A state folder's note, and the search for a workspace's path in its other files. */
#include "fuzz.h"

#include <string.h>

#include "base/alloc.h"
#include "workspace/origin.h"

static void search(const uint8_t *data, size_t size, const char *path)
{
    AUTO_FREE char *name = origin_folder_name(path);
    AUTO_FREE char *found = origin_find_in((const char *)data, size, name);
    if (found && strcmp(found, path) != 0)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_ORIGIN struct origin origin = {0};
    if (origin_decode((const char *)data, size, &origin) &&
        (origin.path[0] != '/' || !origin.mount != !origin.file_system))
        abort();
    search(data, size, "/home/me/shop");
    search(data, size, "/srv/a-name-that-is-longer-than-the-forty-bytes-kept");
    return 0;
}
