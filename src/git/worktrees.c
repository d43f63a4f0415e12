#include "git/worktrees.h"

#include <fcntl.h>
#include <string.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/nofollow.h"
#include "base/path.h"
#include "base/resolve.h"
#include "base/text.h"

#define LINE_LIMIT (8 * KIB)
#define POINTER_PREFIX "gitdir: "

/* Where a file of one line leads from `folder`, to be freed. NULL if a symlink could make that differ. */
static char *leads_to(const struct buf *content, const char *prefix, const char *folder)
{
    const char *text = text_after(buf_text(content), prefix);
    if (!text || strcspn(content->data, "\r\n") + 1 != content->length || !content->data[content->length - 1])
        return NULL;
    AUTO_FREE char *written = xstrndup(text, strlen(text) - 1);
    return path_climbs_only_at_start(written) ? path_clean(folder, written) : NULL;
}

/* The host's path, to be freed, if the file names one beneath the alias. */
static char *read_aliased(const struct workspace *workspace, int folder, const char *path, const char *prefix)
{
    AUTO_BUF struct buf content = {0};
    AUTO_FREE char *named =
        nofollow_read(folder, path, LINE_LIMIT, &content) < 0 ? NULL : leads_to(&content, prefix, "/");
    return named && content.data[strlen(prefix)] == '/' && path_beneath(named, workspace->alias)
               ? workspace_from_alias(workspace, named)
               : NULL;
}

static void write_line(const struct workspace *workspace, int folder, const char *path, const char *prefix,
                       const char *target)
{
    AUTO_BUF struct buf line = {0};
    buf_format(&line, "%s%s\n", prefix, target);
    if (nofollow_remove(folder, path) == 0)
        (void)!nofollow_write(folder, path, &line, &(struct owner){workspace->uid, workspace->gid, 0755});
}

/* git writes the ".git" file after it has made the site. An older one is not the call's. */
static bool is_new(const struct quarantine *quarantine, int folder, const char *site, const char *entry)
{
    struct identity made, pointer;
    return text_equal(path_name(entry), ".git") && path_within(entry, &quarantine->workspace->writable) &&
           identity_read(folder, site, &made) == 0 && identity_read(AT_FDCWD, entry, &pointer) == 0 &&
           pointer.changed >= (made.born ?: quarantine->since);
}

void git_worktrees_unalias(const struct quarantine *quarantine, int folder, const char *path)
{
    const struct workspace *workspace = quarantine->workspace;
    AUTO_CLOSE int sites = workspace->alias ? nofollow_open_folder(folder, "worktrees") : -1;
    AUTO_DIR DIR *listed = sites < 0 ? NULL : folder_open(sites, ".");
    for (const struct dirent *site; listed && (site = folder_next(listed));) {
        AUTO_FREE char *back = path_join(site->d_name, "gitdir"),
                       *entry = read_aliased(workspace, sites, back, "");
        if (!entry || !is_new(quarantine, sites, site->d_name, entry))
            continue;
        AUTO_FREE char *whole = xformat("%s/worktrees/%s", path, site->d_name),
                       *target = read_aliased(workspace, AT_FDCWD, entry, POINTER_PREFIX);
        write_line(workspace, sites, back, "", entry);
        if (text_equal(target, whole))
            write_line(workspace, AT_FDCWD, entry, POINTER_PREFIX, whole);
    }
}

bool git_worktree_find(const struct workspace *workspace, const char *site, const struct buf *gitdir,
                       const struct buf *commondir, struct git_worktree *found)
{
    AUTO_BUF struct buf pointer = {0};
    AUTO_FREE char *entry = leads_to(gitdir, "", site), *tree = entry ? path_parent(entry) : NULL;
    if (!tree || !text_equal(buf_text(commondir), "../..\n") || commondir->length != strlen("../..\n") ||
        !text_equal(path_name(entry), ".git") || !path_within(tree, &workspace->writable) ||
        identity_read(AT_FDCWD, entry, &found->pointer) < 0 || nofollow_has_second_name(entry) ||
        nofollow_read(AT_FDCWD, entry, LINE_LIMIT, &pointer) < 0)
        return false;
    AUTO_FREE char *target = leads_to(&pointer, POINTER_PREFIX, tree);
    found->tree = text_equal(target, site) ? TAKE(tree) : NULL;
    return found->tree;
}

void git_worktree_keep(struct quarantine *quarantine, const struct git_worktree *worktree)
{
    quarantine_mark(quarantine->workspace, &worktree->pointer, MARK_KEPT);
    strv_add_once(&quarantine->new_trees, worktree->tree);
}

bool git_pointer_is_diverted(const struct workspace *workspace, const char *entry)
{
    AUTO_BUF struct buf pointer = {0};
    AUTO_STRV struct strv links = {0};
    AUTO_FREE char *tree = path_parent(entry);
    AUTO_FREE char *target = nofollow_read(AT_FDCWD, entry, LINE_LIMIT, &pointer) < 0
                                 ? NULL
                                 : leads_to(&pointer, POINTER_PREFIX, tree);
    free(target ? resolve_path(target, true, &links) : NULL);
    return resolve_link_within(&links, &workspace->roots);
}
