#include "protect/held_view.h"

#include <errno.h>
#include <fcntl.h>

#include "base/alloc.h"
#include "base/clock.h"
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

/* A time of this very tick says nothing, since another change can get the same. */
static void add_to_stamp(uint64_t *stamp, int64_t changed, int64_t now)
{
    *stamp = *stamp && changed < now ? *stamp + (uint64_t)changed : 0;
}

bool held_view_has_changed(const struct workspace *workspace, struct held_view *held)
{
    uint64_t before = held->stamp;
    int64_t now = clock_of_files();
    held->stamp = 1;
    add_to_stamp(&held->stamp, held_generation(workspace), now);
    STRV_FOREACH (path, &held->shown) {
        struct identity identity;
        add_to_stamp(&held->stamp, identity_read(AT_FDCWD, path, &identity) == 0 ? identity.changed : 0, now);
    }
    return !before || before != held->stamp;
}

int held_add_to_view(struct protect_plan *plan, struct journal *journal, struct view *view,
                     struct held_view *held, struct error *error)
{
    const struct workspace *workspace = plan->workspace;
    AUTO_STRV struct strv paths = {0};
    int64_t now = clock_of_files(), generation = held_generation(workspace);
    held->stamp = 1;
    add_to_stamp(&held->stamp, generation, now);
    if (generation)
        held_list(workspace, &paths);
    for (size_t i = 0; i < paths.count; i++) {
        const char *path = paths.items[i];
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
        strv_add(&held->shown, path);
        add_to_stamp(&held->stamp, identity.changed, now);
    }
    return 0;
}
