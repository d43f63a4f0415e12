#include "protect/made_trees.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/path.h"
#include "workspace/stored.h"

/* The file holds absolute paths, each ended by a NUL. */
#define LIST_LIMIT (4 * MIB)

void made_trees_remember(const struct workspace *workspace, const struct strv *trees)
{
    AUTO_STRV struct strv known = {0};
    AUTO_BUF struct buf added = {0};
    if (trees->count)
        made_trees_recall(workspace, &known);
    STRV_FOREACH (tree, trees)
        if (!strv_has(&known, tree) && !strv_has(&workspace->roots, tree))
            buf_add(&added, tree, strlen(tree) + 1);
    if (!added.length)
        return;
    AUTO_FREE char *path = path_join(workspace->state, STORED_GITLINKS);
    AUTO_CLOSE int fd = fd_open(AT_FDCWD, path, O_WRONLY | O_CREAT | O_APPEND, 0600, 0);
    (void)!fd_write_all(fd, added.data, added.length);
}

void made_trees_recall(const struct workspace *workspace, struct strv *trees)
{
    AUTO_FREE char *path = path_join(workspace->state, STORED_GITLINKS);
    AUTO_BUF struct buf list = {0};
    if (file_read(AT_FDCWD, path, LIST_LIMIT, &list) == -ENOENT)
        return;
    for (size_t at = 0; at < list.length; at += strlen(list.data + at) + 1)
        if (list.data[at] == '/')
            strv_add(trees, list.data + at);
}
