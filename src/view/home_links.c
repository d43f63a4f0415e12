#include "view/home_links.h"

#include <fcntl.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/nofollow.h"
#include "base/path.h"
#include "workspace/stored.h"

void home_links_clear_way(const struct workspace *workspace, const struct view *view)
{
    for (const struct view_entry *entry = view->entries; entry < view->entries + view->count; entry++) {
        const char *inner = entry->kind == VIEW_LINK ? path_beneath(entry->path, workspace->home) : NULL;
        AUTO_FREE char *path = inner && inner[0] ? path_join(STORED_HOME, inner) : NULL;
        AUTO_CLOSE int parent = path ? nofollow_open_parent(workspace->state_lock, path, NULL) : -1;
        struct stat status;
        if (parent >= 0 && fstatat(parent, path_name(path), &status, AT_SYMLINK_NOFOLLOW) == 0 &&
            S_ISDIR(status.st_mode))
            (void)!file_displace(parent, path_name(path));
    }
}
