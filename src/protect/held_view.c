#include "protect/held_view.h"

#include <errno.h>
#include <fcntl.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/path.h"
#include "protect/held.h"

int held_make_stand_in(int folder, const char *name, mode_t type)
{
    int r = tree_remove(folder, name);
    if (r < 0)
        return r;
    return (type == S_IFDIR ? mkdirat(folder, name, 0555) : mknodat(folder, name, S_IFSOCK, 0)) < 0 ? -errno
                                                                                                    : 0;
}

static int write_shown(const struct workspace *workspace, const char *folder, const char *name,
                       const struct held_version *edit)
{
    int r = folder_make(AT_FDCWD, folder, S_IRWXU);
    AUTO_CLOSE int fd = r < 0 ? r : nofollow_open_folder(AT_FDCWD, folder);
    return fd < 0       ? fd
           : edit->mode ? held_version_write(workspace, fd, name, edit)
                        : held_make_stand_in(fd, name, S_IFREG);
}

int held_add_to_view(struct protect_plan *plan, struct journal *journal, struct view *view,
                     struct error *error)
{
    const struct workspace *workspace = plan->workspace;
    AUTO_STRV struct strv held = {0};
    held_list(workspace, &held);
    for (size_t i = 0; i < held.count; i++) {
        const char *path = held.items[i];
        AUTO_HELD_VERSION struct held_version host = {0}, edit = {0};
        struct identity identity;
        if (!path_within(path, &workspace->roots) || path_within(path, &workspace->hidden) ||
            identity_read(AT_FDCWD, path, &identity) < 0 || identity.type != S_IFREG ||
            held_version_read(AT_FDCWD, path, &host) < 0 ||
            !held_get_current(workspace, path, &host, &edit) || S_ISLNK(edit.mode))
            continue;
        int r = journal_open(journal, workspace, error);
        AUTO_FREE char *source = r < 0 ? NULL : xformat("%s/held-%zu", journal->folder, i);
        if (r < 0 || (r = write_shown(workspace, journal->folder, path_name(source), &edit)) < 0)
            return source ? error_from(error, r, "show held edits", "cannot write %s", source) : r;
        protect_plan_add(plan, ENTRY_CONSULTED, path, NULL, &identity);
        view_add(view, VIEW_READ, path, source);
    }
    return 0;
}
