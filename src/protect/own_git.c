#include "protect/own_git.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/nofollow.h"
#include "base/path.h"
#include "base/text.h"
#include "git/index.h"
#include "git/rules.h"
#include "protect/held.h"

bool own_git_has(const struct workspace *workspace, const struct strv *private, const char *path)
{
    AUTO_FREE char *tree = path_parent(path), *entry = path_join(tree, ".git");
    if (text_equal(tree, path) || !path_within(tree, &workspace->writable) ||
        strv_has(&workspace->roots, tree))
        return false;
    return faccessat(AT_FDCWD, entry, F_OK, AT_SYMLINK_NOFOLLOW) == 0 ? !strv_has(private, entry)
                                                                      : own_git_has(workspace, private, tree);
}

void own_git_look(struct own_git *git, const struct new_files *files)
{
    AUTO_STRV struct strv all = {0};
    if (!git->is_at_work)
        return;
    git->is_at_work = false;
    strv_free(&git->unseen);
    held_list_new(files->workspace, &all);
    STRV_FOREACH (path, &all)
        if (!new_files_are_seen(files, path))
            strv_add(&git->unseen, path);
}

struct search {
    const struct own_git *git;
    const struct new_files *files;
    const char *tree, *lost;
};

/* A file that git means to drop, it has removed by now. */
static void find_lost(void *context, const struct git_entry *before, const struct git_entry *after)
{
    struct search *search = context;
    AUTO_FREE char *path = after ? NULL : path_join(search->tree, before->path);
    STRV_FOREACH (unseen, &search->git->unseen)
        if (path && text_equal(unseen, path) && !drafts_lack(search->files->drafts, path))
            search->lost = unseen;
}

static bool read_index(const char *entry, const char *name, const char *suffix, struct buf *bytes)
{
    AUTO_FREE char *path = xformat("%s/%s%s", entry, name, suffix);
    return nofollow_read(AT_FDCWD, path, GIT_FILE_LIMIT, bytes) == 0 && bytes->length;
}

const char *own_git_would_lose(struct own_git *git, const struct new_files *files, const char *entry,
                               const char *path)
{
    static const size_t hash_sizes[] = {20, 32};
    const char *inner = path_beneath(path, entry);
    AUTO_FREE char *tree = path_parent(entry);
    AUTO_BUF struct buf old = {0}, new = {0};
    git->is_at_work |= text_equal(inner, "index.lock");
    /* `git commit -a` moves HEAD before it puts its index in place, and `git stash` has an index of its own.
     */
    const char *name = text_equal(inner, "HEAD.lock") ? "index" : inner;
    if (!text_after(name, "index") || text_ends_with(name, ".lock") || !path_holds_any(tree, &git->unseen) ||
        !read_index(entry, name, ".lock", &new) || !read_index(entry, name, "", &old))
        return NULL;
    for (size_t i = 0; i < COUNT(hash_sizes); i++) {
        struct search search = {git, files, tree};
        if (git_index_compare(&old, &new, hash_sizes[i], find_lost, &search))
            return search.lost;
    }
    return NULL;
}

bool own_git_may_replace(const struct own_git *git, const struct new_files *files, const char *path)
{
    return strv_has(&git->unseen, path) && !strv_has(&git->edited, path) && !new_files_are_seen(files, path);
}

void own_git_wrote(struct own_git *git, const struct new_files *files, const char *path)
{
    if (!files->index_is_locked && git->edited.count < HELD_COUNT_LIMIT)
        strv_add_once(&git->edited, path);
}

void own_git_free(struct own_git *git)
{
    strv_free(&git->unseen);
    strv_free(&git->edited);
}
