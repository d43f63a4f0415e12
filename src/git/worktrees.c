#include "git/worktrees.h"

#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/nofollow.h"
#include "base/path.h"
#include "base/text.h"

#define LINE_LIMIT (8 * KIB)
#define POINTER_PREFIX "gitdir: "

/* Where a file of one line leads from `folder`, to be freed. NULL if a symlink could make that differ. */
static char *leads_to(const struct buf *content, const char *prefix, const char *folder)
{
    const char *text = text_after(buf_text(content), prefix);
    if (!text || strcspn(buf_text(content), "\r\n") + 1 != content->length)
        return NULL;
    AUTO_FREE char *written = xstrndup(text, strlen(text) - 1);
    return path_climbs_only_at_start(written) ? path_clean(folder, written) : NULL;
}

/* Returns the host's path that the file now names, to be freed, if it named one beneath the alias. */
static char *unalias(const struct workspace *workspace, int folder, const char *path, const char *prefix)
{
    AUTO_BUF struct buf content = {0};
    AUTO_FREE char *named =
        nofollow_read(folder, path, LINE_LIMIT, &content) < 0 ? NULL : leads_to(&content, prefix, "/");
    if (!named || content.data[strlen(prefix)] != '/' || !path_beneath(named, workspace->alias))
        return NULL;
    AUTO_FREE char *real = workspace_from_alias(workspace, named);
    buf_truncate(&content, 0);
    buf_format(&content, "%s%s\n", prefix, real);
    return nofollow_remove(folder, path) == 0 &&
                   nofollow_write(folder, path, &content,
                                  &(struct owner){workspace->uid, workspace->gid, 0755}) == 0
               ? TAKE(real)
               : NULL;
}

static bool may_rewrite(const struct workspace *workspace, const char *entry)
{
    return text_equal(path_name(entry), ".git") && path_within(entry, &workspace->writable) &&
           !path_within(entry, &workspace->hidden) && !path_within(entry, &workspace->protect);
}

void git_worktrees_unalias(const struct workspace *workspace, int folder)
{
    AUTO_CLOSE int sites = workspace->alias ? nofollow_open_folder(folder, "worktrees") : -1;
    AUTO_DIR DIR *listed = sites < 0 ? NULL : folder_open(sites, ".");
    for (const struct dirent *site; listed && (site = folder_next(listed));) {
        AUTO_FREE char *back = path_join(site->d_name, "gitdir"),
                       *entry = unalias(workspace, sites, back, "");
        if (entry && may_rewrite(workspace, entry))
            free(unalias(workspace, AT_FDCWD, entry, POINTER_PREFIX));
    }
}

char *git_worktree_keep(struct quarantine *quarantine, const char *site, const struct buf *gitdir,
                        const struct buf *commondir)
{
    struct identity identity;
    AUTO_BUF struct buf pointer = {0};
    AUTO_FREE char *entry = leads_to(gitdir, "", site), *tree = entry ? path_parent(entry) : NULL;
    if (!tree || !text_equal(buf_text(commondir), "../..\n") || !text_equal(path_name(entry), ".git") ||
        !path_within(tree, &quarantine->workspace->writable) ||
        identity_read(AT_FDCWD, entry, &identity) < 0 ||
        nofollow_read(AT_FDCWD, entry, LINE_LIMIT, &pointer) < 0)
        return NULL;
    AUTO_FREE char *target = leads_to(&pointer, POINTER_PREFIX, tree);
    if (!text_equal(target, site))
        return NULL;
    quarantine_mark(quarantine->workspace, &identity, MARK_KEPT);
    strv_add_once(&quarantine->new_trees, tree);
    return TAKE(tree);
}
