#pragma once

#include "base/buf.h"
#include "workspace/workspace.h"

/* Appends one of the operator's own files, unless it is hidden or a command could have changed it. `sources`,
 * which may be NULL, then gets its real path. */
bool operator_file_read(const struct workspace *workspace, const char *path, size_t limit, struct buf *text,
                        struct strv *sources);
/* Whether a path without links lies in a folder that stile has had for a workspace. */
bool operator_file_is_in_a_workspace(const struct workspace *workspace, const char *real);
/* Whether a link lies in such a folder, and `real`, to which it leads, does not. A call may have made it. */
bool operator_link_leaves_a_workspace(const struct workspace *workspace, const char *link, const char *real);
