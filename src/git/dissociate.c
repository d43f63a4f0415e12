#include "git/dissociate.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/path.h"
#include "base/text.h"
#include "git/private.h"
#include "git/rules.h"

/* For one call. No limit of the call's bounds this work. */
#define COPIES_MAX 32

char *git_borrower_of(const char *path)
{
    if (!text_ends_with(path, "/" GIT_ALTERNATES) || strstr(path, "/.git/"))
        return NULL;
    return xstrndup(path, strlen(path) - strlen("/" GIT_ALTERNATES));
}

/* The real git folder, to be freed, if the line names its objects and calls may read them. */
static char *find_lender(const struct workspace *workspace, const struct cleanup *cleanup, const char *line)
{
    const char *objects = text_after(line, GIT_REAL_PREFIX);
    AUTO_FREE char *common = objects && text_ends_with(objects, "/objects") ? path_parent(objects) : NULL;
    return common &&
                   (strv_has(&cleanup->of[CLEANUP_SYNC], common) ||
                    strv_has(&cleanup->of[CLEANUP_NAME_KNOWN], common)) &&
                   !path_within(common, &workspace->hidden) && !path_holds_any(common, &workspace->hidden)
               ? TAKE(common)
               : NULL;
}

/* Copies, since a later call could write through a hard link. Each replaces a file of the same name, or a
 * call's own pack could come to stand under a real index. */
static int copy_objects(const char *common, int folder, const struct owner *owner)
{
    AUTO_LISTING struct listing listing = {0};
    AUTO_CLOSE int real = nofollow_open_folder(AT_FDCWD, common);
    int r = real < 0 ? real : listing_add(&listing, real, "objects", false);
    for (int indexes = 0; indexes < 2; indexes++) {
        STRV_FOREACH (path, &listing.files) {
            if (r < 0 || text_ends_with(path, ".idx") != indexes || git_rule_find(path)->kind != GIT_OBJECT)
                continue;
            AUTO_FREE char *pack =
                indexes ? xformat("%.*spack", (int)(strlen(path) - strlen("idx")), path) : NULL;
            if (pack && !strv_has(&listing.files, pack))
                continue;
            if ((r = nofollow_remove(folder, path)) == 0 &&
                (r = nofollow_copy(real, path, folder, path, owner)) < 0)
                (void)!nofollow_remove(folder, path);
        }
    }
    return r;
}

/* stile must write nothing there that the call could not. */
static bool is_writable(const struct workspace *workspace, const char *folder)
{
    AUTO_FREE char *objects = path_join(folder, "objects");
    const struct strv *withheld[] = {&workspace->hidden, &workspace->protect, &workspace->read};
    for (size_t i = 0; i < COUNT(withheld); i++)
        if (path_holds_any(objects, withheld[i]))
            return false;
    return path_within(objects, &workspace->writable);
}

void git_dissociate(struct quarantine *quarantine, const struct cleanup *cleanup, const char *folder)
{
    const struct workspace *workspace = quarantine->workspace;
    const struct owner owner = {workspace->uid, workspace->gid, 0755};
    AUTO_BUF struct buf text = {0}, kept = {0};
    AUTO_STRV struct strv lines = {0};
    AUTO_CLOSE int fd = nofollow_open_folder(AT_FDCWD, folder);
    if (fd < 0 || nofollow_read(fd, GIT_ALTERNATES, GIT_ALTERNATES_LIMIT, &text) < 0 ||
        !is_writable(workspace, folder))
        return;
    bool changed = false;
    strv_split(&lines, buf_text(&text), '\n');
    STRV_FOREACH (line, &lines) {
        AUTO_FREE char *common = find_lender(workspace, cleanup, line);
        int r = !common                                    ? 0
                : quarantine->stores_copied++ < COPIES_MAX ? copy_objects(common, fd, &owner)
                                                           : -EDQUOT;
        changed |= common != NULL;
        if (r < 0)
            quarantine_note(quarantine,
                            "%s borrows its objects from %s, since they were not copied: %s. `git repack -a` "
                            "there makes it whole.",
                            folder, common,
                            quarantine->stores_copied > COPIES_MAX ? "the call made too many copies"
                                                                   : strerror(-r));
        if (!common || r < 0)
            buf_format(&kept, "%s\n", common ? line + strlen(GIT_REAL_PREFIX) : line);
    }
    int r = changed ? nofollow_remove(fd, GIT_ALTERNATES) : 0;
    if (r == 0 && changed && kept.length)
        r = nofollow_write(fd, GIT_ALTERNATES, &kept, &owner);
    if (r < 0)
        quarantine_fail(quarantine, r, folder);
}
