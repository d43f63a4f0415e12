#include "view/operator_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/path.h"
#include "base/resolve.h"
#include "base/text.h"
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

/* Returns its real path, to be freed, if it may be read. Otherwise it may set an objection. */
static char *find(const struct workspace *workspace, const char *path, const char **objection)
{
    AUTO_STRV struct strv links = {0};
    AUTO_FREE char *real = faccessat(AT_FDCWD, path, R_OK, 0) < 0 ? NULL : resolve_path(path, false, &links);
    if (!real || path_within(real, &workspace->hidden))
        return NULL;
    bool by_link = resolve_link_within(&links, &workspace->roots);
    STRV_FOREACH (link, &links)
        by_link |= operator_link_leaves_a_workspace(workspace, link, real);
    *objection = path_within(real, &workspace->roots) || path_beneath(real, workspace->state_root)
                     ? "it lies where a command could have changed it. --read would show it as it is"
                 : by_link ? "a command could have made a link on the way to it. Link to the file directly"
                           : NULL;
    return *objection ? NULL : TAKE(real);
}

bool operator_file_read(const struct workspace *workspace, const char *path, size_t limit, struct buf *text,
                        struct strv *sources)
{
    AUTO_FREE char *real = find(workspace, path, &(const char *){NULL});
    if (!real || file_read(AT_FDCWD, real, limit, text) < 0)
        return false;
    if (sources)
        strv_add_once(sources, real);
    return true;
}

const char *operator_file_objection(const struct workspace *workspace, const char *path, size_t limit)
{
    const char *objection = NULL;
    struct stat status;
    AUTO_FREE char *real = find(workspace, path, &objection);
    return real && stat(real, &status) == 0 && (size_t)status.st_size > limit ? "it is too large" : objection;
}

/* Root may read more than the user whom it runs commands as. */
static bool is_open_to_commands(const struct workspace *workspace, const char *real, const char *top,
                                mode_t need)
{
    struct stat status;
    AUTO_FREE char *above = path_parent(real);
    return lstat(real, &status) == 0 &&
           (status.st_uid == workspace->uid || status.st_mode & need || geteuid() != 0) &&
           (text_equal(real, top) || is_open_to_commands(workspace, above, top, S_IXOTH));
}

static char *find_within(const struct workspace *workspace, const char *path, const struct strv *places)
{
    AUTO_FREE char *real =
        !places->count || faccessat(AT_FDCWD, path, R_OK, 0) < 0 ? NULL : resolve_path(path, false, NULL);
    const char *top = real ? path_within(real, places) : NULL;
    return top && !path_within(real, &workspace->hidden) && !path_beneath(real, workspace->state_root) &&
                   is_open_to_commands(workspace, real, top, S_IROTH)
               ? TAKE(real)
               : NULL;
}

char *operator_file_find_in_root(const struct workspace *workspace, const char *path)
{
    return find_within(workspace, path, &workspace->roots);
}

char *operator_file_find_in_read(const struct workspace *workspace, const char *path)
{
    return find_within(workspace, path, &workspace->read);
}

char *operator_file_find_shown(const struct workspace *workspace, const char *path)
{
    return operator_file_find_in_root(workspace, path) ?: operator_file_find_in_read(workspace, path);
}

void operator_file_note(const char *path, const char *objection, struct strv *notes)
{
    AUTO_FREE char *shown = objection ? text_visible(path) : NULL;
    AUTO_FREE char *note = shown ? xformat("Commands do not get your %s: %s.", shown, objection) : NULL;
    if (note)
        strv_add_once(notes, note);
}
