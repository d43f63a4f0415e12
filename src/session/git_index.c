#include "session/git_index.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/nofollow.h"
#include "base/path.h"
#include "base/text.h"
#include "workspace/environment.h"

#define INSIDE "/run/stile-index"

/* A linked work tree's, or the one above under --repo. */
static bool is_in_outer_git_folder(const struct workspace *workspace, const char *path)
{
    static const char *const temporary[] = {"index.lock", "next-index-*.lock", NULL};
    const char *tree = workspace->repo ?: workspace->path;
    AUTO_FREE char *entry = path_join(tree, ".git"), *line = nofollow_read_line(AT_FDCWD, entry);
    const char *named = line ? text_after(line, "gitdir: ") : NULL;
    AUTO_FREE char *folder = path_clean(tree, named ?: ".git"), *parent = path_parent(path);
    return text_equal(parent, folder) && text_matches_any(path_name(path), temporary);
}

static bool may_show(const struct workspace *workspace, const char *path)
{
    AUTO_CLOSE int fd = nofollow_open(AT_FDCWD, path, NULL);
    return fd >= 0 && !path_within(path, &workspace->hidden) && !path_beneath(path, workspace->state_root) &&
           (path_within(path, &workspace->roots) || is_in_outer_git_folder(workspace, path));
}

void git_index_show_named(const struct workspace *workspace, const char *directory, const char *named,
                          struct view *view, struct strv *environment, struct strv *notes)
{
    static const char *const usual[] = {"*.git/index", "*.git/worktrees/*/index", "*.git/modules/*/index",
                                        NULL};
    AUTO_FREE char *path = path_clean(directory, named);
    environment_set(environment, INDEX_VARIABLE);
    if (text_matches_any(path, usual))
        return;
    if (may_show(workspace, path)) {
        view_add(view, VIEW_READ, INSIDE, path);
        environment_put(environment, INDEX_VARIABLE, INSIDE);
        return;
    }
    AUTO_FREE char *shown = text_visible(path);
    strv_format(
        notes,
        INDEX_VARIABLE
        " names %s, which is no file in the workspace, so git used the usual index. --env would pass it.",
        shown);
}
