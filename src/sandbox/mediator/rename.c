/* Renames, within and between the roots and the drafts. */
#include "sandbox/mediator/request.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/nofollow.h"
#include "base/path.h"
#include "base/resolve.h"

#define MOVED_NAME ".stile-moved"
/* Nothing can end a copy that has begun, so a larger file is left to the command. */
#define COPIED_MAX (16 << 20)

static bool has_protected(const struct request *request, const struct operand *from, const struct operand *to,
                          const struct strv *paths, mode_t type)
{
    const struct write_rules *rules = request->settings->rules;
    STRV_FOREACH (path, paths) {
        const char *inner = path + strlen(from->name);
        AUTO_FREE char *old = xformat("%s%s", from->path, inner), *new = xformat("%s%s", to->path, inner);
        if (rules->judge(rules->context, old, 0, false) != WRITE_PLAIN ||
            rules->judge(rules->context, new, type, false) != WRITE_PLAIN)
            return true;
    }
    return false;
}

static bool list_whole(const struct operand *folder, struct listing *listing)
{
    struct identity identity;
    if (listing_add(listing, folder->parent, folder->name, false) < 0)
        return false;
    /* A folder that lies too deep is among these. */
    STRV_FOREACH (path, &listing->others)
        if (identity_read(folder->parent, path, &identity) < 0 || identity.type == S_IFDIR)
            return false;
    return true;
}

/* Whether renaming a folder would make or remove a protected name beneath it. */
static bool moves_protected(const struct request *request, const struct operand *from,
                            const struct operand *to)
{
    const struct write_rules *rules = request->settings->rules;
    AUTO_LISTING struct listing listing = {0};
    if (operand_holds_added(request, from))
        return true;
    if (!rules || operand_type(from) != S_IFDIR ||
        (!rules->may_hold_protected(rules->context, from->path) &&
         !rules->may_hold_protected(rules->context, to->path)))
        return false;
    return !list_whole(from, &listing) || has_protected(request, from, to, &listing.files, S_IFREG) ||
           has_protected(request, from, to, &listing.folders, S_IFDIR) ||
           has_protected(request, from, to, &listing.others, S_IFLNK);
}

static int copy_to_moved_name(const struct operand *from, int folder)
{
    struct stat status;
    AUTO_FREE char *target = resolve_read_link(from->parent, from->name);
    unlinkat(folder, MOVED_NAME, 0);
    if (target)
        return checked(symlinkat(target, folder, MOVED_NAME));
    AUTO_CLOSE int source = nofollow_open(from->parent, from->name, &status);
    if (source < 0 || status.st_size > COPIED_MAX)
        return source == -ENOENT ? source : -EXDEV;
    AUTO_CLOSE int copy =
        fd_open(folder, MOVED_NAME, O_WRONLY | O_CREAT | O_EXCL, S_IRUSR | S_IWUSR, RESOLVE_NO_SYMLINKS);
    int r = copy < 0 ? copy : nofollow_copy_content(source, &status, copy);
    return r < 0 ? r : checked(fchmod(copy, status.st_mode & ACCESSPERMS));
}

/* Drafts are on another mount. Programs that save by renaming do not expect that, so a file is copied for
 * them. */
static int move_by_copy(const struct request *request)
{
    const struct operand *from = &request->first, *to = &request->second;
    if (request->flags & ~RENAME_NOREPLACE || from->must_be_folder || to->must_be_folder)
        return -EXDEV;
    int r = copy_to_moved_name(from, to->parent);
    if (r == 0)
        r = checked(renameat2(to->parent, MOVED_NAME, to->parent, to->name, (unsigned)request->flags));
    if (r < 0)
        unlinkat(to->parent, MOVED_NAME, 0);
    return r < 0 ? r : checked(unlinkat(from->parent, from->name, 0));
}

static bool read_shown(const struct request *request, const char *path, struct identity *identity)
{
    AUTO_CLOSE int fd = root_open(request->settings->root, path, O_PATH | O_NOFOLLOW);
    return fd >= 0 && identity_read(fd, "", identity) == 0;
}

/* No mount can show a new file outside a drafted folder. Without corrections, after `git mv`, git would find
 * it missing, and commit only the removal. */
static bool would_vanish(const struct request *request)
{
    const struct operand *to = &request->second;
    AUTO_FREE char *folder = path_parent(to->path);
    struct identity shown, draft;
    return request->thread == *request->index_holder && to->verdict == WRITE_TO_DRAFT &&
           !request->emulation && !request->settings->corrections &&
           read_shown(request, request->first.path, &shown) && shown.type == S_IFREG &&
           !read_shown(request, to->path, &shown) && read_shown(request, folder, &shown) &&
           identity_read(to->parent, "", &draft) == 0 && !identity_same(&shown, &draft);
}

int request_rename(const struct request *request, const char *old, const char *new)
{
    const struct operand *from = &request->first, *to = &request->second;
    bool is_plain = from->verdict == WRITE_PLAIN && to->verdict == WRITE_PLAIN;
    /* On this error `mv` copies the files one by one, and each is then judged. */
    if (is_plain ? moves_protected(request, from, to) ||
                       (request->flags & RENAME_EXCHANGE && moves_protected(request, to, from))
                 : would_vanish(request)) {
        request->settings->rules->refused(request->settings->rules->context, from->path);
        return -EXDEV;
    }
    /* git does not copy the files instead. */
    if (from->verdict != to->verdict && request->thread == *request->index_holder &&
        operand_type(from) == S_IFDIR)
        request->settings->rules->refused(request->settings->rules->context, from->path);
    if (from->verdict != to->verdict)
        return operand_is_mount_point(from) || operand_is_mount_point(to) ? -EBUSY : move_by_copy(request);
    if (operand_is_mount_point(from) || operand_is_mount_point(to))
        return request->flags & RENAME_NOREPLACE && operand_type(to) ? -EEXIST : -EBUSY;
    return checked(renameat2(from->parent, old, to->parent, new, (unsigned)request->flags));
}
