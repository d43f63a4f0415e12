#include "protect/drafted_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/path.h"
#include "protect/new_trees.h"
#include "sandbox/permissions.h"

static void copy_version(struct held_version *into, const struct held_version *from)
{
    held_version_free(into);
    into->mode = from->mode;
    into->modified = from->modified;
    buf_add(&into->bytes, buf_text(&from->bytes), from->bytes.length);
}

char *draft_copy_path(const struct draft *draft, const char *path)
{
    return xformat(ITEM "%s", path + strlen(draft->path));
}

struct drafted_file *drafted_file_find(struct draft *draft, const char *path)
{
    struct drafted_file *file = table_get(&draft->files, path);
    if (!file) {
        file = xalloc(sizeof *file + strlen(path) + 1);
        memcpy(file->path, path, strlen(path));
        table_put(&draft->files, file->path, file);
    }
    return file;
}

/* A folder in the place of a file counts as no file. */
static int read_version(int dir, const char *path, struct held_version *version)
{
    return identity_of(dir, path).type == S_IFDIR ? 0 : held_version_read(dir, path, version);
}

/* With the command's permissions, since the copy will be its own. */
static int read_host(const struct drafts *drafts, const struct draft *draft, const char *path,
                     struct held_version *version)
{
    const struct workspace *workspace = drafts->settings.workspace;
    struct permissions *own;
    AUTO_CLOSE int parent = nofollow_open_parent(AT_FDCWD, draft->path, NULL);
    if (parent < 0)
        return parent == -ENOENT || parent == -ENOTDIR ? 0 : parent;
    int r = permissions_lower(workspace->uid, workspace->gid, &own, &(struct error){0});
    if (r == 0)
        r = read_version(parent, path + (path_name(draft->path) - draft->path), version);
    permissions_restore(own);
    return r;
}

/* The supervisor keeps each version in memory. */
static int count(struct drafts *drafts, struct drafted_file *file, const struct held_version *version)
{
    size_t more = version->bytes.length < file->counted ? 0 : version->bytes.length + 1 - file->counted;
    if (drafts->files + !file->counted > DRAFTED_FILES_MAX || drafts->bytes + more > DRAFTED_BYTES_MAX)
        return -EFBIG;
    drafts->files += !file->counted;
    drafts->bytes += more;
    file->counted += more;
    return 0;
}

int drafted_file_seed(struct drafts *drafts, struct draft *draft, const char *path)
{
    const struct workspace *workspace = drafts->settings.workspace;
    struct drafted_file *file = drafted_file_find(draft, path);
    AUTO_FREE char *copy = draft_copy_path(draft, path);
    int r = read_host(drafts, draft, path, &file->base);
    if (r < 0 || (r = count(drafts, file, &file->base)) < 0)
        return r;
    copy_version(&file->original, &file->base);
    if (!held_get_current(workspace, path, &file->base, &file->offered))
        copy_version(&file->offered, &file->base);
    file->seeded_mode = file->offered.mode;
    file->is_anothers = file->offered.mode && !file->base.mode;
    if ((r = held_version_write(workspace, draft->folder, copy, &file->offered)) == 0)
        held_version_set_time(draft->folder, copy, &file->offered);
    return r;
}

bool drafted_file_is_in_view(const struct drafts *drafts, const struct drafted_file *file)
{
    AUTO_HELD_VERSION struct held_version seen = {0};
    if (!file->offered.mode || held_version_equal(&file->offered, &file->base))
        return true;
    struct stat status;
    AUTO_CLOSE int fd = root_open(sandbox_root(drafts->settings.sandbox), file->path, O_RDONLY | O_NONBLOCK);
    if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
        return false;
    seen.mode = status.st_mode;
    return fd_read_all(fd, HELD_SIZE_LIMIT, &seen.bytes) == 0 && held_version_equal(&seen, &file->offered);
}

/* The file as the host had it when the call began, or a new work tree's copy of one that the workspace has.
 * A copy of a symlink may lead to another file. */
static bool needs_no_offer(const struct drafts *drafts, const struct drafted_file *file,
                           const struct held_version *copy)
{
    return held_version_equal(copy, &file->original) ||
           (!file->base.mode && !S_ISLNK(copy->mode) &&
            new_trees_is_copy_of_original(drafts->settings.workspace, file->path, copy));
}

/* After a failure the copy still counts as changed, and is offered again. */
static int offer(struct drafts *drafts, struct drafted_file *file, const struct held_version *host,
                 const struct held_version *copy)
{
    bool applies = held_version_equal(host, &file->base) && !held_version_equal(host, copy) &&
                   needs_no_offer(drafts, file, copy);
    const struct held_change change = {file->path, &file->base,
                                       file->is_unseen ? &file->base : &file->offered, copy};
    int r = applies ? held_version_write(drafts->settings.workspace, AT_FDCWD, file->path, copy) : 0;
    if (r == 0 && file->is_anothers && !copy->mode && file->offered.mode &&
        !drafts->settings.is_gits(drafts->settings.context, file->path) &&
        (r = held_set_aside(&drafts->quarantine, file->path, &file->offered)) == 0)
        strv_add_once(&drafts->set_aside, file->path);
    if (r < 0 || (r = held_offer(&drafts->quarantine, &change)) < 0)
        return r;
    copy_version(&file->offered, copy);
    file->is_unseen = false;
    file->is_held = r == HELD_KEPT;
    file->is_held_removal = file->is_held && !copy->mode;
    if (applies || r == HELD_APPLIED)
        drafts->settings.applied(drafts->settings.context, file->path);
    else if (r == HELD_UNCHANGED && !held_version_equal(host, &file->base))
        copy_version(&file->original, host); /* the user has made the same change */
    if (r != HELD_KEPT)
        copy_version(&file->base, copy);
    return 0;
}

static bool is_being_written(const struct draft *draft, const char *path)
{
    AUTO_CLOSE int fd = nofollow_open(draft->folder, path, NULL);
    return fd >= 0 && fd_has_writer(fd);
}

/* Gives the copy what a new call would see. The user may have saved the file, or applied or dropped an edit,
 * or another call may have made one. */
static int follow(struct drafts *drafts, const struct draft *draft, struct drafted_file *file,
                  const struct held_version *host)
{
    const struct workspace *workspace = drafts->settings.workspace;
    AUTO_FREE char *path = draft_copy_path(draft, file->path);
    AUTO_HELD_VERSION struct held_version edit = {0};
    const struct held_version *shown = held_get_current(workspace, file->path, host, &edit) ? &edit : host;
    bool differs = !held_version_equal(shown, &file->offered);
    int r;
    if ((r = count(drafts, file, host)) < 0 || (r = count(drafts, file, shown)) < 0)
        return r;
    /* What is still to be written there was not built on the other. */
    if (differs && is_being_written(draft, path)) {
        file->copy_changed = -1;
        return 0;
    }
    if (!held_version_equal(host, &file->base)) {
        copy_version(&file->original, host);
        copy_version(&file->base, host);
        file->is_held &= !held_version_equal(host, &file->offered);
        file->is_held_removal = false;
    }
    if (!differs)
        return 0;
    file->is_held_removal = false;
    file->is_anothers = shown->mode && !host->mode;
    if ((r = held_version_write(workspace, draft->folder, path, shown)) == 0)
        copy_version(&file->offered, shown);
    return r;
}

int drafted_file_settle(struct drafts *drafts, struct draft *draft, struct drafted_file *file, bool now)
{
    AUTO_FREE char *path = draft_copy_path(draft, file->path);
    AUTO_HELD_VERSION struct held_version copy = {0}, host = {0};
    int64_t host_changed = identity_of(AT_FDCWD, file->path).changed,
            copy_changed = identity_of(draft->folder, path).changed;
    if (!now && host_changed == file->host_changed && copy_changed == file->copy_changed)
        return 0;
    file->host_changed = host_changed;
    file->copy_changed = copy_changed;
    int r;
    if ((r = read_version(draft->folder, path, &copy)) < 0)
        return r;
    /* A new file gets all of its mode, which tools often set last. */
    if (!held_version_equal(&copy, &file->offered) ||
        (file->is_held && !file->base.mode && copy.mode != file->offered.mode))
        return (r = count(drafts, file, &copy)) < 0 || (r = read_host(drafts, draft, file->path, &host)) < 0
                   ? r
                   : offer(drafts, file, &host, &copy);
    if ((r = read_host(drafts, draft, file->path, &host)) == 0)
        r = follow(drafts, draft, file, &host);
    /* What the user puts there may be too large to copy, or no file. That is no fault of the call's. */
    if (r != -EFBIG && r != -EINVAL)
        return r;
    drafts->settings.outdated(drafts->settings.context, file->path);
    return 0;
}

int drafted_file_offer_removal(struct drafts *drafts, const struct draft *draft, struct drafted_file *file)
{
    AUTO_HELD_VERSION struct held_version host = {0};
    int r = read_host(drafts, draft, file->path, &host);
    return r < 0 ? r : offer(drafts, file, &host, &(struct held_version){0});
}
