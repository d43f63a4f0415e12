#include "git/gitlinks.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/path.h"

/* Absolute paths, each ended by a NUL. */
#define LIST_NAME "gitlinks.v1"
#define LIST_LIMIT (4 * MIB)

int git_gitlinks_remember(const struct workspace *workspace, const char *tree)
{
    AUTO_STRV struct strv known = {0};
    git_gitlinks_recall(workspace, &known);
    if (strv_has(&known, tree))
        return 0;
    AUTO_FREE char *path = path_join(workspace->state, LIST_NAME);
    AUTO_CLOSE int fd = fd_open(AT_FDCWD, path, O_WRONLY | O_CREAT | O_APPEND, 0600, 0);
    return fd < 0 ? fd : fd_write_all(fd, tree, strlen(tree) + 1);
}

void git_gitlinks_recall(const struct workspace *workspace, struct strv *trees)
{
    AUTO_FREE char *path = path_join(workspace->state, LIST_NAME);
    AUTO_BUF struct buf list = {0};
    if (file_read(AT_FDCWD, path, LIST_LIMIT, &list) == -ENOENT)
        return;
    for (size_t at = 0; at < list.length; at += strlen(list.data + at) + 1)
        if (list.data[at] == '/')
            strv_add(trees, list.data + at);
}
