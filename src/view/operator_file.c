#include "view/operator_file.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "base/resolve.h"
#include "workspace/origin.h"

static bool was_a_workspace(const struct workspace *workspace, const char *folder)
{
    AUTO_FREE char *name = origin_folder_name(folder), *state = path_join(workspace->state_root, name);
    return access(state, F_OK) == 0;
}

bool operator_link_leaves_a_workspace(const struct workspace *workspace, const char *link, const char *real)
{
    AUTO_FREE char *folder = path_parent(link);
    return !(real && path_beneath(real, folder)) && !path_beneath(workspace->home, folder) &&
           (was_a_workspace(workspace, folder) || operator_link_leaves_a_workspace(workspace, folder, real));
}

bool operator_file_is_in_a_workspace(const struct workspace *workspace, const char *real)
{
    return operator_link_leaves_a_workspace(workspace, real, NULL);
}

bool operator_file_read(const struct workspace *workspace, const char *path, size_t limit, struct buf *text,
                        struct strv *sources)
{
    AUTO_STRV struct strv links = {0};
    if (faccessat(AT_FDCWD, path, R_OK, 0) < 0)
        return false;
    AUTO_FREE char *real = resolve_path(path, false, &links);
    if (!real || path_within(real, &workspace->roots) || resolve_link_within(&links, &workspace->roots) ||
        path_within(real, &workspace->hidden) || path_beneath(real, workspace->state_root))
        return false;
    STRV_FOREACH (link, &links)
        if (operator_link_leaves_a_workspace(workspace, link, real))
            return false;
    if (file_read(AT_FDCWD, real, limit, text) < 0)
        return false;
    if (sources)
        strv_add_once(sources, real);
    return true;
}
