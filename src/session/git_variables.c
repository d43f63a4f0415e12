#include "session/git_variables.h"

#include <fcntl.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/nofollow.h"
#include "base/path.h"
#include "base/text.h"
#include "git/inspect.h"
#include "workspace/environment.h"

#define INSIDE "/run/stile-read-only-index"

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

static void show_index(const struct workspace *workspace, const char *directory, const char *named,
                       struct view *view, struct strv *environment, struct strv *notes)
{
    AUTO(git_checkout_free) struct git_checkout checkout = {0};
    bool is_in_one = git_checkout_find(directory, &checkout);
    AUTO_FREE char *path = path_clean(is_in_one ? checkout.tree : directory, named);
    AUTO_FREE char *usual = is_in_one ? path_join(checkout.own, "index") : path_join(directory, ".git/index");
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

/* git gives a hook its own folder. Any other is passed even if the view lacks it, so that git fails, and does
 * not use the wrong repository. */
static void check_folder(const struct workspace *workspace, const char *directory, struct strv *environment,
                         struct strv *notes)
{
    AUTO(git_checkout_free) struct git_checkout checkout = {0};
    const char *named = environment_get(environment, "GIT_DIR");
    AUTO_FREE char *path = named ? path_clean(directory, named) : NULL;
    if (!path)
        return;
    if (git_checkout_find(directory, &checkout) && text_equal(path, checkout.own) &&
        !environment_get(environment, "GIT_WORK_TREE")) {
        environment_set(environment, "GIT_DIR");
        return;
    }
    AUTO_FREE char *shown = text_visible(path);
    if (!path_within(path, &workspace->roots) && !path_within(path, &workspace->read))
        strv_format(
            notes,
            "GIT_DIR names %s, which is outside the workspace. git can use it only with --read or --add-dir.",
            shown);
}

static const char *const names[] = {INDEX_VARIABLE, "GIT_DIR", "GIT_WORK_TREE", NULL};

bool git_variables_have(const char *name)
{
    return text_matches_any(name, names);
}

void git_variables_list(struct strv *environment)
{
    for (const char *const *name = names; *name; name++)
        environment_put(environment, *name, getenv(*name));
}

void git_variables_show(const struct workspace *workspace, const char *directory, struct view *view,
                        struct strv *environment, struct strv *notes)
{
    const char *index = environment_get(environment, INDEX_VARIABLE);
    if (index)
        show_index(workspace, directory, index, view, environment, notes);
    check_folder(workspace, directory, environment, notes);
}
