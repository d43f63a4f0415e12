#include "session/git_index.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/nofollow.h"
#include "base/path.h"
#include "base/text.h"
#include "workspace/environment.h"

#define INSIDE "/run/stile-read-only-index"

/* The top of the work tree, or else the folder itself. To be freed. */
static char *find_top(const char *directory)
{
    AUTO_FREE char *top = xstrdup(directory);
    for (;;) {
        AUTO_FREE char *entry = path_join(top, ".git"), *inner = TAKE(top);
        if (access(entry, F_OK) == 0)
            return TAKE(inner);
        if (!inner[1])
            return xstrdup(directory);
        top = path_parent(inner);
    }
}

/* To be freed. */
static char *find_git_folder(const char *top)
{
    AUTO_FREE char *entry = path_join(top, ".git"), *line = nofollow_read_line(AT_FDCWD, entry);
    return path_clean(top, text_after(line ?: "", "gitdir: ") ?: ".git");
}

/* A linked work tree's, or the one above under --repo. A call can write a ".git" file, but not the one that
 * points back. */
static bool is_in_outer_git_folder(const struct workspace *workspace, const char *path)
{
    static const char *const temporary[] = {"index.lock", "next-index-*.lock", NULL};
    AUTO_FREE char *entry = path_join(workspace->repo ?: workspace->path, ".git"),
                   *folder = path_parent(path);
    AUTO_FREE char *pointer = path_join(folder, "gitdir"), *line = nofollow_read_line(AT_FDCWD, pointer);
    AUTO_FREE char *back = line ? path_clean(folder, line) : NULL;
    return text_matches_any(path_name(path), temporary) &&
           (text_equal(folder, entry) || text_equal(back, entry));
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
    AUTO_FREE char *top = find_top(directory), *path = path_clean(top, named);
    AUTO_FREE char *folder = find_git_folder(top), *usual = path_join(folder, "index");
    environment_set(environment, INDEX_VARIABLE);
    if (text_equal(path, usual))
        return;
    environment_put(environment, INDEX_VARIABLE, INSIDE);
    if (may_show(workspace, path)) {
        view_add(view, VIEW_READ, INSIDE, path);
        return;
    }
    /* git then fails, where it would take a missing one for empty. */
    view_add(view, VIEW_FILE, INSIDE, "not shown\n");
    AUTO_FREE char *shown = text_visible(path);
    strv_format(notes,
                INDEX_VARIABLE " names %s, which is no file in the workspace, so git cannot use an index. "
                               "Set it inside the command instead.",
                shown);
}
